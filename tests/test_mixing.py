"""Rooms, and the mixing that runs on the device."""

import dataclasses

import jax
import numpy as np
import pyroomacoustics
import pytest
import scipy.signal

from serjax import InputError
from serjax.core.audio import SPEED_OF_SOUND
from serjax.core.geometry import load_array
from serjax.core.scenes import Room, Scenes
from serjax.dsp.convolution import convolve_sources
from serjax.dsp.mixing import MixingConfig, mix
from serjax.rooms.arrays import draw_array
from serjax.rooms.bank import check_rooms, simulated_bank
from serjax.rooms.config import RoomsConfig
from serjax.rooms.layouts import draw_layout
from serjax.rooms.simulation import simulate_room
from tests import rooms
from tests.rooms import RATE, level_db
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

ARRAY = rooms.circle(3)
SMALL = RoomsConfig(t60=(0.2, 0.3), order=6)
LENGTH = 15_000


@pytest.fixture(scope="module")
def scenes():
    """Eight rows of one scene, in which each source has a band of its own."""
    bands = [(200, 1500), (2500, 4000), (5000, 7000)]
    filters = [scipy.signal.butter(12, band, "bandpass", fs=RATE, output="sos") for band in bands]
    noises = np.random.default_rng(0).standard_normal((3, RATE))
    sounds = np.float32(list(map(scipy.signal.sosfilt, filters, noises)))
    one = Scenes(sounds, np.int32(LENGTH), simulate_room(SMALL, ARRAY, (0,)), np.float32(1))
    return jax.tree.map(lambda x: np.stack([x] * 8), one)


def mixed(scenes, **settings):
    keys = jax.random.split(jax.random.key(0), len(scenes.sounds))
    return jax.device_get(mix(scenes, keys, MixingConfig(**settings)))


def band_levels(signal):
    power, hertz = np.abs(np.fft.rfft(signal)) ** 2, np.fft.rfftfreq(len(signal), 1 / RATE)
    return 10 * np.log10(np.bincount(np.digitize(hertz, [2000, 4500]), power))


@pytest.mark.parametrize(("samples", "taps"), [(100, 700), (9000, 1), (40_001, 9000)])
def test_convolution_matches_scipy(samples, taps):
    random, gains = np.random.default_rng(0), np.float32([0.5, 2])
    sounds, responses = random.normal(size=(2, samples)), random.normal(size=(2, 3, taps))
    images = scipy.signal.fftconvolve(sounds[:, None], responses, axes=2)[..., :samples]
    heard, _, first = jax.jit(lambda *x: convolve_sources(*x, lambda y: (gains, y)))(
        sounds, responses
    )
    assert agreement_db(heard, np.einsum("s,sct->ct", gains, images)) > 100
    assert agreement_db(first, images[:, 0]) > 100


def test_ratios_are_as_drawn_and_the_target_has_no_lag(scenes):
    mixture = mixed(scenes)
    assert len(set(mixture.snr)) == 8
    assert np.ptp(mixture.sir) > 3 and np.abs(mixture.sir).max() <= 6
    for audio, snr, sir in zip(mixture.audio, mixture.snr, mixture.sir, strict=True):
        talker, other, noise = band_levels(audio[0])
        assert (talker - other, talker - noise) == pytest.approx((sir, snr), abs=0.3)
    direct = np.convolve(scenes.sounds[0, 0], np.float64(scenes.rooms.direct_paths[0, 0, 0]))
    assert agreement_db(mixture.target[0, :LENGTH], direct[:LENGTH]) > 90
    assert not mixture.audio[..., LENGTH:].any() and not mixture.target[..., LENGTH:].any()


def test_the_interferer_overlaps_for_its_share(scenes):
    mixture = mixed(scenes)
    band = scipy.signal.butter(8, (2500, 4000), "bandpass", fs=RATE, output="sos")
    for audio, overlap in zip(mixture.audio, mixture.overlap, strict=True):
        power = (scipy.signal.sosfilt(band, audio[0, :LENGTH]) ** 2).reshape(-1, 250).mean(axis=1)
        assert 0.6 <= overlap <= 1
        assert np.mean(power > 0.2 * np.median(power)) == pytest.approx(overlap, abs=0.06)


def test_a_row_depends_on_its_key_alone(scenes):
    keys = jax.random.split(jax.random.key(0), 8)
    last = mix(jax.tree.map(lambda x: x[7:], scenes), keys[7:], MixingConfig())
    assert agreement_db(last.audio[0], mixed(scenes).audio[7]) > 100


def test_sensor_noise_is_white_in_time_and_space(scenes):
    quiet = scenes._replace(sounds=scenes.sounds * np.float32([1, 0, 0])[:, None])
    clean, noisy = (mixed(quiet, hiss=(x, x)).audio[0, :, :LENGTH] for x in (120, 20))
    hiss = noisy - clean
    assert level_db(hiss, clean[0]) == pytest.approx(-20, abs=0.2)
    delayed = np.concatenate([np.roll(hiss, lag, axis=1) for lag in range(5)])
    assert np.abs(np.corrcoef(delayed) - np.eye(15)).max() < 0.04


def test_the_cue_is_off_by_the_error_and_missing_when_unguided(scenes):
    mixture = mixed(scenes, direction_error=(5, 5), unguided=0.5, speed=1.2, timbre=3)
    errors = mixture.cue.azimuths[:, 0] - mixture.azimuths[:, 0]
    unguided = np.isnan(errors)
    assert 0 < unguided.sum() < 8
    np.testing.assert_allclose(np.abs(errors[~unguided]), 5, atol=1e-3)
    assert (mixture.sir[unguided] >= 3).all()


def test_a_direct_path_arrives_when_sound_would():
    room = simulate_room(SMALL, ARRAY, (3,))
    layout = draw_layout(SMALL, ARRAY, np.random.default_rng((3,)))
    metres = np.linalg.norm(layout.sources[:, None] - layout.microphones, axis=-1)
    lead = pyroomacoustics.constants.get("frac_delay_length") // 2
    arrivals = room.direct_paths.argmax(axis=-1)
    np.testing.assert_allclose(arrivals, lead + metres / SPEED_OF_SOUND * RATE, atol=0.6)
    x, y, _ = (layout.sources - layout.microphones.mean(axis=0)).T
    np.testing.assert_allclose(room.azimuths, np.degrees(np.arctan2(y, x)) % 360, atol=1e-3)
    twins = [np.take_along_axis(x, arrivals[..., None], -1) for x in room[:2]]
    np.testing.assert_allclose(*twins, rtol=0.25)


def test_drawn_rooms_keep_to_their_ranges():
    config, random = RoomsConfig(separation=(15, 180)), np.random.default_rng(0)
    for _ in range(200):
        array = draw_array(random)
        layout = draw_layout(config, load_array(array), random)
        absorption, _ = pyroomacoustics.inverse_sabine(layout.t60, layout.size)
        assert layout.absorption == pytest.approx(absorption, rel=1e-3)
        assert 2 <= len(array) <= 16 and 0.14 <= layout.t60 <= 0.92
        assert abs((layout.azimuths[0] - layout.azimuths[1] + 180) % 360 - 180) >= 15
        assert ((layout.sources > 0) & (layout.sources < layout.size)).all()


def test_an_impossible_t60_names_the_minimum():
    with pytest.raises(InputError, match=r"cannot have a T60 of 0.05 s; its minimum is 0.097 s"):
        check_rooms(RoomsConfig(t60=(0.05, 0.05)))


def test_a_bank_is_the_same_for_any_number_of_workers(tmp_path):
    config = dataclasses.replace(SMALL, array="any", order=2)
    one, two = (simulated_bank(config, 3, (0,), tmp_path / str(n), n) for n in (1, 2))
    for name in Room._fields:
        np.testing.assert_array_equal(getattr(one, name), getattr(two, name))
    for responses, count in zip(one.responses, one.microphones, strict=True):
        assert responses.any(axis=(0, 2)).tolist() == [i < count for i in range(16)]
