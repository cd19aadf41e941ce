"""`serjax.enhance`, from samples to samples."""

import functools
import logging
import tracemalloc

import numpy as np
import pytest
from pystoi import stoi

import serjax
from benchmarks import scenes
from benchmarks.enhancers import METHODS
from serjax import InputError
from serjax.inference.enhancer import Enhancer
from serjax.inference.overlooked import overlooked
from serjax.media.audio import resample
from serjax.media.recording import Stream
from serjax.preparation.noise import load_noise
from serjax.systems.enhancers import TrainedEnhancer
from tests import recipes, rooms
from tests.rooms import RATE, level_db
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

ARRAY = rooms.circle(4)
AZIMUTHS = (40, 130)


@pytest.fixture(scope="module")
def voices():
    return [rooms.voice(seed, 2.5) for seed in range(2)]


@pytest.fixture(scope="module")
def mixture(voices):
    return rooms.with_hiss(sum(map(rooms.heard, voices, (4, 4), AZIMUTHS)))


@pytest.fixture(scope="module", params=[None, "wpe,mvdr"], ids=["shipped", "training-free"])
def enhance(request):
    return functools.partial(serjax.enhance, stages=request.param)


@pytest.fixture(scope="module")
def enhanced(enhance, mixture):
    return enhance(mixture, RATE, ARRAY, AZIMUTHS[0])


def gain(estimate, mixture, voice, azimuth):
    """STOI over the first microphone's."""
    target = rooms.heard(voice, 4, azimuth, order=0)[0]
    return stoi(target, estimate, RATE) - stoi(target, mixture[0], RATE)


@pytest.mark.parametrize("talker", [0, 1])
def test_the_direction_picks_the_talker(enhance, mixture, voices, talker):
    estimate = enhance(mixture, RATE, ARRAY, AZIMUTHS[talker])
    assert (estimate.shape, estimate.dtype) == (mixture[0].shape, np.float32)
    assert gain(estimate, mixture, voices[talker], AZIMUTHS[talker]) > 0.1
    assert gain(estimate, mixture, voices[1 - talker], AZIMUTHS[1 - talker]) < -0.1


def test_a_real_arrays_errors_cost_little(enhance, mixture, voices, enhanced):
    gains = 10 ** (np.array([[0], [1], [-1], [0.5]]) / 20)
    rough = enhance(mixture * gains, RATE, ARRAY, AZIMUTHS[0] + 5)
    scores = [gain(each, mixture, voices[0], AZIMUTHS[0]) for each in (enhanced, rough)]
    assert scores[1] > scores[0] - 0.02


def test_with_no_geometry_each_talker_is_heard_in_turn(enhance, voices):
    turns = [voice * (np.arange(len(voice)) // 20_000 == i) for i, voice in enumerate(voices)]
    speech = sum(map(rooms.heard, turns, (4, 4), AZIMUTHS))
    noise = rooms.heard(np.random.default_rng(0).normal(0, 0.03, len(turns[0])), 4, 260, 1.0)
    mixture = rooms.with_hiss(speech + noise)
    estimate = enhance(mixture, RATE)
    for kept, spoken, turn, azimuth in zip(
        np.split(estimate, 2), np.split(speech[0], 2), turns, AZIMUTHS, strict=True
    ):
        assert gain(estimate, mixture, turn, azimuth) > 0
        assert level_db(kept, spoken) > -6


def test_only_a_loud_stretch_that_was_muted_is_heard_again():
    random, time = np.random.default_rng(0), np.arange(8 * RATE) / RATE
    hiss = random.normal(0, 0.01, len(time))
    kept, muted, faint = (
        random.normal(0, level, len(time)) * (np.abs(time - middle) < 0.6)
        for level, middle in [(0.3, 1), (0.15, 4), (0.02, 7)]
    )
    gate = overlooked(kept + muted + faint + hiss, kept, RATE)
    assert gate[muted != 0].min() == 1 and not gate[np.abs(time - 4) > 1.2].any()
    assert overlooked(kept + faint + hiss, kept, RATE) is None


def test_with_no_direction_turns_are_followed_and_named(voices, caplog):
    turns = [voice * (np.arange(len(voice)) // 20_000 == i) for i, voice in enumerate(voices)]
    mixture = rooms.with_hiss(sum(map(rooms.heard, turns, (4, 4), AZIMUTHS)), -20)
    with caplog.at_level(logging.INFO, "serjax"):
        estimate = serjax.enhance(mixture, RATE, ARRAY)
    named = caplog.text.partition("SRP-PHAT: ")[2].removesuffix(" degrees\n").split(", ")
    assert sorted(map(float, named)) == pytest.approx(AZIMUTHS, abs=10)
    for kept, heard in zip(np.split(estimate, 2), np.split(mixture[0], 2), strict=True):
        assert level_db(kept, heard) > -4
    assert min(map(gain, [estimate] * 2, [mixture] * 2, turns, AZIMUTHS)) > 0.03


@pytest.mark.parametrize("scale", [1e-4, 32768, 1e-25])
def test_gain_changes_nothing(enhance, mixture, enhanced, scale):
    scaled = enhance(mixture * scale, RATE, ARRAY, AZIMUTHS[0])
    assert agreement_db(scaled / scale, enhanced) > 50


@pytest.mark.parametrize("extra", ["dead", "hiss", "copy"])
def test_dead_and_copied_channels_are_dropped(enhance, mixture, enhanced, extra):
    hiss = np.random.default_rng(9).normal(0, mixture.std() / 10, mixture.shape[1])
    place, channel = {"dead": (0, 0 * hiss), "hiss": (0, hiss), "copy": (3, 0.5 * mixture[1])}[
        extra
    ]
    array = np.insert(ARRAY, place, [0, 0, 0], axis=0)
    estimate = enhance(np.insert(mixture, place, channel, axis=0), RATE, array, AZIMUTHS[0])
    assert agreement_db(estimate, enhanced) > 100


def test_one_live_channel_passes_unchanged(mixture):
    mono = mixture[0]
    for audio in (mono, [mono, mono], [0 * mono, mono]):
        np.testing.assert_array_equal(serjax.enhance(audio, RATE), mono)
    assert not serjax.enhance(0 * mixture, RATE).any()


def test_both_sides_of_a_stereo_call_are_kept(voices):
    hum = 1e-3 * np.sin(2 * np.pi * 150 * np.arange(len(voices[0])) / RATE)
    call = rooms.with_hiss(np.stack(voices) + hum)
    np.testing.assert_array_equal(serjax.enhance(call, RATE), call[0] + call[1])


def test_trailing_zeros_change_nothing(enhance, mixture):
    clip = mixture[:, :20_000]
    padded = enhance(np.pad(clip, ((0, 0), (0, 20_000))), RATE, ARRAY, 40)
    assert agreement_db(padded[:20_000], enhance(clip, RATE, ARRAY, 40)) > 50


def test_speech_survives_digital_silence(enhance, mixture):
    burst = mixture[:, :16_000]
    audio = np.concatenate([burst, np.zeros((4, 8000)), burst], axis=1)
    earlier, pause, later = np.split(enhance(audio, RATE, ARRAY, 40), [16_000, 24_000])
    assert abs(level_db(later, earlier)) < 1
    assert level_db(later, burst) > -10
    assert not pause[1000:-1000].any()


@pytest.mark.parametrize("samples", [8, 400, 8000])
def test_short_clips_keep_their_length_and_level(enhance, voices, samples):
    clip = rooms.with_hiss(rooms.heard(voices[0], 8, distance=1.0))[:, 8000 : 8000 + samples]
    estimate = enhance(clip, RATE)
    assert estimate.shape == (samples,)
    assert -3 < level_db(estimate, clip[0]) < 1


def test_another_rate_gives_the_same_talker(enhance, mixture, voices):
    audio = resample(mixture, RATE, 22_050)
    estimate = enhance(audio, 22_050, ARRAY, AZIMUTHS[0])
    assert len(estimate) == audio.shape[1]
    assert gain(resample(estimate, 22_050, RATE), mixture, voices[0], AZIMUTHS[0]) > 0.1


def test_long_audio_streams_through_in_bounded_memory(monkeypatch, mixture):
    monkeypatch.setattr(TrainedEnhancer, "__call__", lambda _, audio, *__: audio[0])

    def peak_bytes(blocks):
        tracemalloc.start()
        output = Enhancer.of()(Stream("long", RATE, 4, (mixture.copy() for _ in range(blocks))))
        assert sum(map(len, output)) == blocks * mixture.shape[1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(240) < 1.2 * peak_bytes(40)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"direction": 40}, "a direction needs the array"),
        ({"array": ARRAY, "direction": np.nan}, "number of degrees"),
        ({"array": "linear15"}, "has 4 channels, but the array has 15"),
        ({"stages": "wpe,mdvr"}, "Did you mean 'mvdr'"),
        ({"sample_rate": 16}, "sample rate is 16 Hz"),
    ],
)
def test_mistakes_are_named(mixture, arguments, cause):
    with pytest.raises(InputError, match=cause):
        serjax.enhance(mixture, **{"sample_rate": RATE} | arguments)


def test_real_voices_that_it_never_heard_get_clearer(real_data, tmp_path):
    paths = scenes.find_clips(real_data / "ravdess")[::241]
    clips = [(scenes.read_clip(path)[12_000:52_000], path.parent.name, "any") for path in paths]
    records = recipes.write_records(tmp_path / "records", clips)
    noise, gains = load_noise(real_data / "noise"), []
    keys = [*scenes.COCKTAIL, scenes.array_key(ARRAY, tmp_path)]
    for mixture in scenes.mixtures(records, noise, keys, np.arange(len(clips))):
        heard = [mixture.audio[0], *(METHODS[x](mixture) for x in ("training-free", "default"))]
        gains.append(np.diff([stoi(mixture.target, each, RATE) for each in heard]))
    training_free, beyond_it = np.mean(gains, axis=0)
    assert training_free > 0.1 and beyond_it > 0.02
