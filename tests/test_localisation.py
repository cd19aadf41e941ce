"""Finding the talker's direction, and following turns offline and live."""

import functools
import re

import numpy as np
import pyroomacoustics
import pytest

from serjax.core.geometry import load_array
from serjax.dsp.fourier import frame_count, stft
from serjax.dsp.localisation import AZIMUTHS, frame_levels, steered_power
from serjax.dsp.turns import Heading, follow_live, follow_turns
from tests.rooms import RATE, circle, heard, voice, with_hiss

SAMPLES = 7 * RATE  # one length for most tests, so that they share a compilation
TURNS = [(0.3, 1.9, 40), (2.4, 3.6, 200), (5.2, 6.7, 40)]


def frame(seconds):
    return round(seconds * RATE / 256)


def talker(seed, start, stop, azimuth):
    sound = np.pad(voice(seed, stop - start), (round(start * RATE), SAMPLES))[:SAMPLES]
    return heard(sound, azimuth=azimuth)


def fan(audio, decibels):
    noise = heard(np.random.default_rng(3).standard_normal(SAMPLES), azimuth=290)
    return noise * audio.std() / noise.std() * 10 ** (-decibels / 20)


@functools.cache
def conversation():
    audio = sum(talker(seed, *turn) for seed, turn in enumerate(TURNS))
    return with_hiss(audio + fan(audio, 20))


def power_of(audio, positions=None, rate=RATE, size=512):
    positions = circle(4) if positions is None else positions
    return np.asarray(steered_power(stft(audio, size, size // 2), positions, rate))


def track(audio, positions=None, rate=RATE, size=512, previous=np.nan):
    levels = frame_levels(stft(audio, size, size // 2))
    return follow_turns(power_of(audio, positions, rate, size), levels, previous)


def error(azimuths, truth):
    return np.abs((np.asarray(azimuths) - truth + 180) % 360 - 180).max()


def plane_wave(positions, azimuth, rate=RATE):
    """Two seconds of a far talker in the open air."""
    towards = [np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0]
    early = positions @ towards / 343
    spectrum = np.fft.rfft(voice(0))
    shifted = spectrum * np.exp(2j * np.pi * np.arange(len(spectrum)) / 2 * early[:, None])
    return with_hiss(np.fft.irfft(shifted, 2 * rate), -40)


def test_votes_follow_the_formula_in_float64():
    spectrum = np.asarray(stft(conversation(), 512, 256), np.complex128)[16:225]
    power = (np.abs(spectrum) ** 2).sum(axis=1)
    broad = np.apply_along_axis(np.convolve, 0, power, np.ones(9), "same")
    towards = np.stack([np.cos(np.radians(AZIMUTHS)), np.sin(np.radians(AZIMUTHS))], axis=1)
    early = towards @ circle(4)[:, :2].T / 343
    steering = np.exp(2j * np.pi * np.arange(16, 225)[:, None, None] * RATE / 512 * early)

    expected = []
    for t in range(16, 150):
        onsets = np.maximum(1 - 2.5 * power[:, t - 16 : t - 1].max(axis=1) / power[:, t], 0)
        onsets *= power[:, t + 2] > 0.5 * power[:, t : t + 2].max(axis=1)
        kept = np.minimum(broad[:, t + 3] / broad[:, t : t + 2].max(axis=1), 1)
        onsets *= np.interp(onsets @ kept / (onsets.sum() + 1e-12), [0.3, 0.5], [0, 1])
        phases = np.exp(1j * np.angle(spectrum[..., t]))
        fit = np.abs(np.einsum("fbc,fc->fb", steering.conj(), phases) / 4) ** 2
        best = fit.max(axis=1, keepdims=True)
        expected.append(onsets @ (best**2 * (fit / best) ** 8))
    assert np.max(expected) > 5
    np.testing.assert_allclose(power_of(conversation())[16:150], expected, atol=2e-3)


def test_one_talker_has_one_direction_which_pyroomacoustics_finds_too():
    audio = with_hiss(heard(voice(0, 7), distance=1.0, order=2))
    peer = pyroomacoustics.doa.SRP(circle(4)[:, :2].T, RATE, 512, azimuth=np.radians(AZIMUTHS))
    spectrum = np.asarray(stft(audio, 512, 256)).swapaxes(0, 1)
    peer.locate_sources(spectrum, freq_range=[500, 4000])
    (azimuth,) = set(track(audio))
    assert error(azimuth, 40) <= 2.5
    assert error(azimuth, np.degrees(peer.azimuth_recon)) <= 5


def test_turns_are_followed_and_switch_in_the_pauses():
    azimuths = track(conversation())
    assert np.count_nonzero(np.diff(azimuths)) == 2
    for start, stop, azimuth in TURNS:
        assert error(azimuths[frame(start) : frame(stop)], azimuth) <= 5


@pytest.mark.parametrize(("gain", "louder"), [(0.4, 40), (2.5, 200)])
def test_two_talkers_at_once_give_the_louder_throughout(gain, louder):
    audio = talker(0, 0.2, 2.8, 40) + gain * talker(1, 0.6, 3.2, 200)
    (azimuth,) = set(track(with_hiss(audio)))
    assert error(azimuth, louder) <= 5


@pytest.mark.parametrize("decibels", [0, 20])
def test_a_fan_does_not_capture_a_long_pause(decibels):
    audio = talker(0, 0.5, 2.5, 40)
    assert error(track(with_hiss(audio + fan(audio, decibels))), 40) <= 5


def test_loud_clicks_do_not_capture_the_track():
    clicks = heard(3.0 * (np.arange(SAMPLES) % 7001 == 3000), azimuth=290)
    audio = with_hiss(talker(0, 0.5, 2.5, 40) + clicks)
    assert error(track(audio), 40) <= 5
    assert follow_live(power_of(audio), frame(4), Heading(40.0)).azimuth == 40


@pytest.mark.parametrize(
    ("positions", "azimuth", "found"),
    [
        (load_array("linear15"), 290, 70),
        (circle(2), 240, 120),
        (np.random.default_rng(0).uniform(-0.1, 0.1, (16, 3)), 315, 315),
    ],
)
def test_any_geometry_works_and_a_line_answers_from_its_front(positions, azimuth, found):
    assert error(track(plane_wave(positions, azimuth), positions), found) <= 2.5


@pytest.mark.parametrize(("rate", "size"), [(8000, 256), (48_000, 1536)])
def test_other_rates_work(rate, size):
    assert error(track(plane_wave(circle(4), 130, rate), rate=rate, size=size), 130) <= 2.5


def test_gain_and_channel_order_change_nothing():
    expected, order = power_of(conversation()), [2, 0, 3, 1]
    for gain in (1e-6, 32768):
        power = power_of(gain * conversation()[order], circle(4)[order])
        np.testing.assert_allclose(power, expected, atol=2e-3)
        azimuths = track(gain * conversation()[order], circle(4)[order])
        np.testing.assert_array_equal(azimuths, track(conversation()))


def test_padding_a_dead_channel_and_the_rest_of_the_batch_count_for_nothing():
    alone = conversation()[:3, : 2 * RATE]
    frames = frame_count(2 * RATE, 512, 256)
    batch = np.array(stft(np.stack([1e3 * conversation()] * 2), 512, 256))
    batch[0, :, :3, :frames], batch[0, :, 3] = stft(alone, 512, 256), 0
    power = steered_power(batch, circle(4), RATE, np.array([frames, batch.shape[-1]]))
    np.testing.assert_allclose(power[0, :frames], power_of(alone, circle(4)[:3]), atol=2e-3)
    assert not power[0, frames:].any()


def test_silence_and_noise_that_starts_after_it_name_no_new_direction():
    silence = power_of(np.zeros((4, SAMPLES)))
    assert not silence.any()
    assert np.isnan(track(np.zeros((4, SAMPLES)))).all()
    assert np.isnan(follow_live(silence, 12).azimuth)
    noise = fan(conversation(), 0) * (np.arange(SAMPLES) > RATE)
    assert set(track(noise, previous=40.0)) == {40}


def test_a_piece_holds_the_earlier_talker_until_the_next_one_speaks():
    azimuths = track(np.pad(conversation()[:, 4 * RATE :], [(0, 0), (0, 4 * RATE)]), previous=200.0)
    assert set(azimuths[: frame(0.5)]) == {200}
    assert error(azimuths[frame(1.2) :], 40) <= 5


def test_live_windows_find_each_talker_and_hold_them_through_the_pause():
    heading, azimuths = None, {}
    audio = np.pad(conversation(), [(0, 0), (12_000, 0)])
    for end in range(3200, SAMPLES + 1, 3200):
        heading = follow_live(power_of(audio[:, end : end + 12_000]), 13, heading)
        azimuths[end / RATE] = heading.azimuth
    assert np.isnan(azimuths[0.2])
    for (start, _, azimuth), until in zip(TURNS, [2.4, 5.2, 7], strict=True):
        assert (
            error([z for time, z in azimuths.items() if start + 0.8 <= time <= until], azimuth) <= 5
        )


def test_products_are_at_full_precision():
    text = steered_power.lower(np.zeros((257, 4, 50), np.complex64), circle(4), RATE).as_text()
    products = re.findall(r"dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


def test_positions_for_another_number_of_channels_are_refused():
    with pytest.raises(ValueError, match=r"positions of shape \(4, 3\)"):
        power_of(conversation(), circle(6))
