import numpy as np
import pyroomacoustics
import pytest
import scipy.signal

from serjax.core.audio import as_channels
from serjax.core.channels import live_channels
from serjax.core.errors import InputError
from serjax.media.audio import read_audio
from tests.sounds import babble, encode


@pytest.mark.parametrize(
    "given",
    [
        [-1.0, 0.0, 0.5],
        np.array([[-32768, 0, 16384]], np.int16),
        np.array([-(2**31), 0, 2**30], np.int32),
        np.array([0, 128, 192], np.uint8),
    ],
)
def test_every_sample_type_gives_the_same_floats(given):
    audio = as_channels(given)
    assert audio.dtype == np.float32
    assert audio.tolist() == [[-1.0, 0.0, 0.5]]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.zeros(0), "no samples"),
        (np.zeros((2, 0)), "no samples"),
        ([0.0, np.nan], "NaN"),
        ([0.0, np.inf], "infinite"),
        (np.zeros((16_000, 2)), r"\(16000, 2\).*Transpose"),
        (np.zeros((65, 100)), r"\(65, 100\).*64 channels"),
        (np.zeros((1, 2, 100)), r"\(1, 2, 100\)"),
        (np.zeros(4, complex), "complex128"),
        ("speech.wav", "expected real numbers"),
        ([0, 16384, -200], "int64"),
    ],
)
def test_bad_arrays_are_named(given, cause):
    with pytest.raises(InputError, match=f"^clip: .*{cause}"):
        as_channels(given, "clip")


@pytest.mark.parametrize("scale", [1e-4, 1, 32768])
def test_dead_channels_and_copies_are_dropped_at_any_scale(scale):
    first, second = babble(0, 1), babble(1, 1)
    hiss = np.random.default_rng(0).normal(size=len(first)) / 32768
    rounded_copy = np.rint(first * 0.7 * 32768) / 32768
    stuck = np.full_like(first, 0.3)
    audio = np.stack([0 * first, first, rounded_copy, hiss, 0.1 * second, -second, stuck])
    assert live_channels((audio * scale).astype(np.float32)).tolist() == [1, 4]


@pytest.mark.parametrize("samples", [1, 2, 100, 16_000])
def test_silence_keeps_the_first_channel(samples):
    assert live_channels(np.zeros((3, samples), np.float32)).tolist() == [0]


def test_a_short_burst_in_long_silence_is_heard():
    audio = np.zeros((2, 16_000 * 120), np.float32)
    audio[0, 123_456:124_256], audio[1, 1_000_000:1_000_800] = babble(0, 0.05), babble(1, 0.05)
    assert live_channels(audio).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.opus", "libopus")]
)
def test_mono_coded_as_stereo_is_one_channel(tmp_path, name, codec):
    audio, _ = read_audio(encode(tmp_path / name, [babble(0, 1)] * 2, 16_000, codec))
    assert len(audio) == 2
    assert live_channels(audio).tolist() == [0]


@pytest.mark.parametrize("rumble_db", [-100, 20, 40])
def test_microphones_one_centimetre_apart_are_all_kept(rumble_db):
    """The hardest case: a nearly dry room, with the talker close and broadside."""
    room = pyroomacoustics.ShoeBox(
        [6, 5, 3], fs=16_000, materials=pyroomacoustics.Material(0.8), max_order=2
    )
    room.add_microphone_array(np.array([[2.6, 2.61, 2.62, 2.63], [2.0] * 4, [1.2] * 4]))
    room.add_source([2.615, 2.5, 1.2], signal=babble(0, 1))
    room.simulate()
    speech = room.mic_array.signals
    noise = np.random.default_rng(0).normal(size=speech.shape[1])
    rumble = scipy.signal.sosfilt(scipy.signal.butter(4, 120, fs=16_000, output="sos"), noise)
    rumble *= speech.std() / rumble.std() * 10 ** (rumble_db / 20)
    assert live_channels(as_channels(speech + rumble)).tolist() == [0, 1, 2, 3]
