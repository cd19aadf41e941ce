"""The filters that can run online, against their formulas in float64."""

import jax
import numpy as np
import pytest

from serjax import dsp
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

BINS, CHANNELS, FRAMES, LAGS = 3, 3, 200, 4
COUNT = np.int32(CHANNELS)


def gaussian(seed, *shape):
    return np.random.default_rng(seed).standard_normal((*shape, 2)).view(complex)[..., 0]


SPECTRUM = gaussian(0, BINS, CHANNELS, FRAMES) + 2 * gaussian(1, BINS, 1, FRAMES)
WEIGHTS = np.random.default_rng(2).uniform(0.1, 1, (BINS, FRAMES))


def delayed(signal, lags):
    return np.concatenate([np.pad(signal, ((0, 0), (lag, 0)))[:, :FRAMES] for lag in lags])


def best_fit(inputs, wanted, weights):
    root = np.sqrt(weights)
    return np.linalg.lstsq((inputs * root).T, (wanted * root).T)[0].T @ inputs


@jax.jit
def wpe(spectrum, weights, earlier=None):
    return dsp.online_wpe(spectrum, weights, np.float32(FRAMES), LAGS * CHANNELS, COUNT, earlier)


@jax.jit
def wiener(spectrum, weights, earlier=None):
    estimate, loading = np.complex64(gaussian(1, BINS, FRAMES)), np.zeros((BINS, 2), np.float32)
    return dsp.online_wiener(spectrum, estimate, weights, loading, LAGS * CHANNELS, COUNT, earlier)


@jax.jit
def mvdr(spectrum, weights, earlier=None):
    return dsp.online_mvdr(spectrum, weights**4, weights, earlier)


def test_wpe_takes_away_what_the_past_predicts():
    pairs = zip(SPECTRUM, WEIGHTS, strict=True)
    expected = [x - best_fit(delayed(x, range(1, LAGS + 1)), x, weights) for x, weights in pairs]
    assert agreement_db(wpe(SPECTRUM, WEIGHTS)[0], np.array(expected)) > 70


def test_the_wiener_filter_is_the_best_fit_to_the_estimate():
    rows = zip(SPECTRUM, gaussian(1, BINS, FRAMES), WEIGHTS, strict=True)
    expected = [best_fit(delayed(x, range(LAGS)), wanted, weights) for x, wanted, weights in rows]
    assert agreement_db(wiener(SPECTRUM, WEIGHTS)[0], np.array(expected)) > 70


def test_mvdr_is_soudens_filter_at_the_first_microphones_level():
    beams = mvdr(SPECTRUM, WEIGHTS)[0]
    for x, weights, beam in zip(SPECTRUM, WEIGHTS, beams, strict=True):
        speech, noise = ((x * each) @ x.conj().T for each in (weights**4, weights))
        expected = np.linalg.solve(noise, speech[:, 0]).conj() @ x
        gain = np.vdot(expected * weights**4, x[0]).real / np.sum(weights**4 * abs(expected) ** 2)
        assert agreement_db(beam, gain * expected) > 70


@pytest.mark.parametrize("function", [wpe, wiener, mvdr])
def test_sums_carry_earlier_frames(function):
    first = np.arange(FRAMES) < 80
    _, sums = function(SPECTRUM, WEIGHTS * first, np.zeros((BINS, 1, 1)))
    later, _ = function(SPECTRUM, WEIGHTS * ~first, sums)
    assert agreement_db(later, np.asarray(function(SPECTRUM, WEIGHTS)[0])) > 80


@pytest.mark.parametrize("function", [wpe, wiener, mvdr])
def test_padding_channels_change_nothing_and_silence_stays_silent(function):
    plain = np.asarray(function(SPECTRUM, WEIGHTS)[0])
    padded = function(np.pad(SPECTRUM, ((0, 0), (0, 2), (0, 0))), WEIGHTS)[0]
    assert agreement_db(padded[:, : plain.shape[1]], plain) > 80
    assert not function(0 * SPECTRUM, WEIGHTS)[0].any()
