"""Covariances, MVDR and the masks that steer it."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from serjax import dsp
from serjax.core.geometry import load_array
from serjax.systems.front_end import TRAINING_FREE, Setting, run_stages
from tests import formulas, rooms
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

AZIMUTHS = (40, 130)


@pytest.fixture(scope="module")
def images():
    return [
        rooms.spectrum_of(rooms.with_hiss(rooms.heard(rooms.voice(i), 4, azimuth, 1.0), seed=i))
        for i, azimuth in enumerate(AZIMUTHS)
    ]


@pytest.fixture(scope="module")
def mixture(images):
    return images[0] + images[1]


@pytest.fixture(scope="module")
def mask(images):
    """The first talker's share of each point."""
    first, second = (np.abs(image[:, 0].astype(complex)) ** 2 for image in images)
    return first / (first + second)


def test_covariances_follow_the_formula(mixture, mask):
    expected = formulas.covariance(mixture, mask)
    assert agreement_db(dsp.covariance(mixture, mask), expected) > 100
    assert agreement_db(dsp.covariance(mixture, np.sqrt(mask) * 1j), expected) > 100


@pytest.mark.parametrize("gain", [1e-4, 1, 32768])
def test_mvdr_follows_the_formula_at_any_gain(mixture, mask, gain):
    beam = dsp.mvdr(mixture * gain, mask, 1 - mask) / gain
    assert agreement_db(beam, formulas.mvdr(mixture, mask, 1 - mask)) > 50


def test_the_reference_is_chosen_or_else_the_next_live_one(mixture, mask):
    chosen = dsp.mvdr(mixture, mask, 1 - mask, reference=2)
    assert agreement_db(chosen, formulas.mvdr(mixture, mask, 1 - mask, 2)) > 50
    dead = dsp.mvdr(mixture * np.arange(4).clip(max=1)[:, None], mask, 1 - mask)
    assert agreement_db(dead, formulas.mvdr(mixture[:, 1:], mask, 1 - mask)) > 50


def test_projecting_back_undoes_a_gain_for_each_frequency(mixture, mask):
    gains = np.linspace(0.05, 1, len(mixture))[:, None]
    beam = mixture[:, 0] * gains
    assert agreement_db(dsp.project_back(beam, mixture[:, 0], mask), mixture[:, 0]) > 100


def test_copied_channels_count_once(mixture, mask):
    beam = dsp.mvdr(mixture[:, [0, 0, 1, 1]], mask, 1 - mask)
    assert agreement_db(beam, formulas.mvdr(mixture[:, :2], mask, 1 - mask)) > 50


def test_padding_and_neighbours_change_nothing(mixture, mask):
    batch, masks = np.stack([mixture, 1e4 * mixture]), np.stack([mask, mask])
    batch[0, ..., 150:], masks[0, :, 150:] = np.nan, np.nan
    beam = dsp.mvdr(batch, masks, 1 - masks, np.array([150, mask.shape[1]]))[0]
    expected = formulas.mvdr(mixture[..., :150], mask[:, :150], 1 - mask[:, :150])
    assert agreement_db(beam[:, :150], expected) > 50
    assert not beam[:, 150:].any()


def test_gradients_are_right_and_survive_silence_and_empty_masks_under_pmap(mixture, mask):
    mixture, mask, rng = mixture[20:24], mask[20:24], np.random.default_rng(0)
    direction = mask * (1 - mask) * rng.standard_normal(mask.shape)

    def loss(mask, spectrum):
        beam = dsp.mvdr(dsp.wpe(spectrum, 2, 2, 2), mask, 1 - mask)
        return jnp.sum(beam.real**2 + beam.imag**2)

    def exact(mask, spectrum=mixture):
        return np.sum(np.abs(formulas.mvdr(formulas.wpe(spectrum, 2, 2, 2), mask, 1 - mask)) ** 2)

    masks = np.stack([mask, mask, 0 * mask, 0 * mask + 1])
    spectra = np.stack([mixture, 0 * mixture, mixture, mixture])
    results = jax.device_get(jax.pmap(jax.value_and_grad(loss, (0, 1)))(masks, spectra))
    assert all(np.isfinite(each).all() for each in jax.tree.leaves(results))
    losses, (by_mask, by_spectrum) = results
    np.testing.assert_allclose(losses[:3], [exact(mask), 0, 0], rtol=5e-3)
    expected = formulas.slope(exact, mask, direction)
    assert np.sum(by_mask[0] * direction) == pytest.approx(expected, rel=2e-2)
    nudge = mixture.astype(complex) * rng.standard_normal(mixture.shape)
    expected = formulas.slope(lambda spectrum: exact(mask, spectrum), mixture, nudge, 1e-8)
    assert np.sum(by_spectrum[0] * nudge).real == pytest.approx(expected, rel=2e-2)


def test_delays_follow_the_azimuth():
    positions = np.array([[0, 0, 0], [0.343, 0, 0], [0, 0.343, 0]])
    delays = dsp.plane_wave_delays(positions, [0, 90, 180])
    expected = [[0, -1e-3, 0], [0, 0, -1e-3], [0, 1e-3, 0]]
    np.testing.assert_allclose(delays - delays[:, :1], expected, atol=1e-12)


def test_a_line_wants_the_mirror_image_too():
    wanted = dsp.bearings(load_array("linear15"), 60).wanted
    assert (60 + 7.5 * np.flatnonzero(wanted)).tolist() == [60, 67.5, 292.5, 300, 307.5, 412.5]


@pytest.mark.parametrize("talker", [0, 1])
def test_the_mask_goes_to_the_talker_at_the_direction(mixture, mask, talker):
    share, power = [mask, 1 - mask][talker], np.abs(mixture[:, 0])
    found = dsp.talker_mask(mixture, dsp.bearings(rooms.circle(4), AZIMUTHS[talker]), 16_000)
    assert np.average(found, weights=power * (share > 0.9)) > 0.7
    assert np.average(found, weights=power * (share < 0.1)) < 0.15


def test_em_recovers_two_sources_from_a_poor_start():
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)

    truth = rng.integers(2, size=(6, 300))
    steering = np.take_along_axis(normal(6, 4, 2), truth[:, None], axis=2)
    spectrum = steering * normal(6, 1, 300) + 0.05 * normal(6, 4, 300)
    guess = np.where(rng.uniform(size=truth.shape) < 0.3, 1 - truth, truth)
    posteriors = dsp.cacgmm(spectrum, np.stack([1 - guess, guess], axis=1), 10)
    np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-5)
    assert np.mean(posteriors.argmax(axis=1) == truth) > 0.98


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_single_precision_with_exact_products(platform):
    """A CPU cannot show TF32 or bfloat16 rounding, so this reads the lowered program."""
    audio, around = np.zeros((4, 8000), np.float32), dsp.bearings(rooms.circle(4), 0)
    traced = jax.jit(run_stages, static_argnums=2).trace(
        audio, Setting(16_000, 8000, around), TRAINING_FREE
    )
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    assert "complex<f32>" in program
    assert not re.search(r"[x<]f64", program)
