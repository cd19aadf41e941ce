"""`serjax.enhance`, from samples to samples."""

import tracemalloc

import numpy as np
import pytest
from pystoi import stoi

import serjax
from benchmarks import scenes
from serjax import InputError
from serjax.inference.enhancer import Enhancer
from serjax.media.audio import resample
from serjax.media.recording import Stream
from tests import rooms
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


@pytest.fixture(scope="module")
def enhanced(mixture):
    return serjax.enhance(mixture, RATE, ARRAY, AZIMUTHS[0])


def gain(estimate, mixture, voice, azimuth):
    """STOI over the first microphone's."""
    target = rooms.heard(voice, 4, azimuth, order=0)[0]
    return stoi(target, estimate, RATE) - stoi(target, mixture[0], RATE)


@pytest.mark.parametrize("talker", [0, 1])
def test_the_direction_picks_the_talker(mixture, voices, talker):
    estimate = serjax.enhance(mixture, RATE, ARRAY, AZIMUTHS[talker])
    assert (estimate.shape, estimate.dtype) == (mixture[0].shape, np.float32)
    assert gain(estimate, mixture, voices[talker], AZIMUTHS[talker]) > 0.1
    assert gain(estimate, mixture, voices[1 - talker], AZIMUTHS[1 - talker]) < -0.1


def test_a_real_arrays_errors_cost_little(mixture, voices, enhanced):
    gains = 10 ** (np.array([[0], [1], [-1], [0.5]]) / 20)
    rough = serjax.enhance(mixture * gains, RATE, ARRAY, AZIMUTHS[0] + 5)
    scores = [gain(each, mixture, voices[0], AZIMUTHS[0]) for each in (enhanced, rough)]
    assert scores[1] > scores[0] - 0.02


def test_with_no_geometry_each_talker_is_heard_in_turn(voices):
    turns = [voice * (np.arange(len(voice)) // 20_000 == i) for i, voice in enumerate(voices)]
    speech = sum(map(rooms.heard, turns, (4, 4), AZIMUTHS))
    noise = rooms.heard(np.random.default_rng(0).normal(0, 0.03, len(turns[0])), 4, 260, 1.0)
    mixture = rooms.with_hiss(speech + noise)
    estimate = serjax.enhance(mixture, RATE)
    for kept, spoken, turn, azimuth in zip(
        np.split(estimate, 2), np.split(speech[0], 2), turns, AZIMUTHS, strict=True
    ):
        assert gain(estimate, mixture, turn, azimuth) > 0
        assert level_db(kept, spoken) > -6


@pytest.mark.parametrize("scale", [1e-4, 32768, 1e-25])
def test_gain_changes_nothing(mixture, enhanced, scale):
    scaled = serjax.enhance(mixture * scale, RATE, ARRAY, AZIMUTHS[0])
    assert agreement_db(scaled / scale, enhanced) > 50


@pytest.mark.parametrize("extra", ["dead", "hiss", "copy"])
def test_dead_and_copied_channels_are_dropped(mixture, enhanced, extra):
    hiss = np.random.default_rng(9).normal(0, mixture.std() / 10, mixture.shape[1])
    place, channel = {"dead": (0, 0 * hiss), "hiss": (0, hiss), "copy": (3, 0.5 * mixture[1])}[
        extra
    ]
    array = np.insert(ARRAY, place, [0, 0, 0], axis=0)
    estimate = serjax.enhance(np.insert(mixture, place, channel, axis=0), RATE, array, AZIMUTHS[0])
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


def test_trailing_zeros_change_nothing(mixture):
    clip = mixture[:, :20_000]
    padded = serjax.enhance(np.pad(clip, ((0, 0), (0, 20_000))), RATE, ARRAY, 40)
    assert agreement_db(padded[:20_000], serjax.enhance(clip, RATE, ARRAY, 40)) > 50


def test_speech_survives_digital_silence(mixture):
    burst = mixture[:, :16_000]
    audio = np.concatenate([burst, np.zeros((4, 8000)), burst], axis=1)
    earlier, pause, later = np.split(serjax.enhance(audio, RATE, ARRAY, 40), [16_000, 24_000])
    assert abs(level_db(later, earlier)) < 1
    assert level_db(later, burst) > -10
    assert not pause[1000:-1000].any()


@pytest.mark.parametrize("samples", [8, 400, 8000])
def test_short_clips_keep_their_length_and_level(voices, samples):
    clip = rooms.with_hiss(rooms.heard(voices[0], 8, distance=1.0))[:, 8000 : 8000 + samples]
    estimate = serjax.enhance(clip, RATE)
    assert estimate.shape == (samples,)
    assert -3 < level_db(estimate, clip[0]) < 1


def test_another_rate_gives_the_same_talker(mixture, voices):
    audio = resample(mixture, RATE, 22_050)
    estimate = serjax.enhance(audio, 22_050, ARRAY, AZIMUTHS[0])
    assert len(estimate) == audio.shape[1]
    assert gain(resample(estimate, 22_050, RATE), mixture, voices[0], AZIMUTHS[0]) > 0.1


def test_long_audio_streams_through_in_bounded_memory(monkeypatch, mixture):
    monkeypatch.setattr("serjax.inference.enhancer.run_stages", lambda audio, *_: audio)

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


def test_real_speech_beside_a_second_talker_gets_clearer(real_data):
    clips = [
        scenes.read_clip(path) for path in scenes.find_clips([real_data / "crema-d"])[:900:150]
    ]
    clips = [np.resize(clip, 40_000) for clip in clips]
    noise = scenes.read_clip(scenes.find_clips([real_data / "noise"])[0])
    simulated, gains = scenes.simulate_rooms(ARRAY, 3, seed=0), []
    for scene in scenes.make_scenes(simulated, clips[:3], clips[3:], [noise], seed=0):
        estimate = serjax.enhance(scene.mixture, RATE, ARRAY, scene.direction)
        scores = [stoi(scene.target, each, RATE) for each in (estimate, scene.mixture[0])]
        gains.append(scores[0] - scores[1])
    assert np.mean(gains) > 0.1
