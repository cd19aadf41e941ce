import struct
import tracemalloc
import wave

import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
import soundfile

from serjax.core.errors import InputError
from serjax.media.audio import create_audio, open_audio, read_audio, resample, write_audio
from tests.sounds import agreement_db, babble, chord, encode, save, silent_video

CODECS = {
    ".wav": "pcm_s16le",
    ".flac": "flac",
    ".aiff": "pcm_s16be",
    ".mp3": "libmp3lame",
    ".opus": "libopus",
    ".m4a": "aac",
    ".mp4": "aac",
    ".mkv": "flac",
}


@pytest.fixture(scope="module", params=CODECS)
def coded(request, tmp_path_factory):
    """Four seconds of stereo at 48 kHz, under an awkward name."""
    path = tmp_path_factory.mktemp("coded") / f"Zoë at 10:30{request.param.upper()}"
    audio = np.stack([chord(4, 48_000), -0.5 * chord(4, 48_000)])
    options = {"movflags": "faststart"} if request.param == ".mp4" else None
    return encode(path, audio, 48_000, CODECS[request.param], options), audio


def test_every_format_reads_in_time(coded):
    path, expected = coded
    audio, rate = read_audio(path)
    assert (rate, audio.dtype) == (48_000, np.float32)
    assert 0 <= audio.shape[1] - expected.shape[1] < 1024
    assert agreement_db(audio[:, : expected.shape[1]], expected) > 20


def test_blocks_join_into_the_whole(coded):
    with open_audio(coded[0]) as reader:
        assert (reader.rate, reader.channels) == (48_000, 2)
        blocks = list(reader.blocks(5000))
    assert {block.shape for block in blocks[:-1]} == {(2, 5000)}
    np.testing.assert_array_equal(np.concatenate(blocks, axis=1), read_audio(coded[0])[0])


@pytest.mark.parametrize("start", [0.5, 2.5])
def test_a_span_is_that_part_of_the_whole(coded, start):
    path, _ = coded
    first = round(start * 48_000)
    expected = read_audio(path)[0][:, first : first + 24_000]
    assert agreement_db(read_audio(path, start, start + 0.5)[0], expected) > 30


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(9, 10, "no samples after 9 s"), (3, 9, "ends at 4.0"), (2, 1, "span"), (-1, 1, "span")],
)
def test_spans_outside_the_file_are_refused(coded, start, end, cause):
    with pytest.raises(InputError, match=cause):
        read_audio(coded[0], start, end)


@pytest.mark.parametrize("share", [0.0002, 0.5, 0.9])
def test_a_cut_file_is_an_error_and_not_shorter_audio(coded, tmp_path, share):
    whole = coded[0].read_bytes()
    path = tmp_path / f"cut{coded[0].suffix}"
    path.write_bytes(whole[: round(len(whole) * share)])
    with pytest.raises(InputError, match=r"cut\..*truncated"):
        read_audio(path)


@pytest.mark.parametrize("name", ["16.wav", "24.wav", "24.flac", "float.wav"])
def test_lossless_forms_are_exact(tmp_path, name):
    subtype = {"16": "PCM_16", "24": "PCM_24", "float": "FLOAT"}[name.split(".")[0]]
    audio, _ = read_audio(save(tmp_path / name, babble(0), subtype=subtype))
    np.testing.assert_array_equal(audio, [babble(0)])


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_from_a_pipe_is_read_to_its_end(tmp_path, size):
    path = tmp_path / "piped.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes((babble(0) * 32768).astype("<i2").tobytes())
    data = bytearray(path.read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", min(size + 36, 2**32 - 1)), struct.pack("<I", size)
    path.write_bytes(data)
    np.testing.assert_array_equal(read_audio(path)[0], [babble(0)])


def test_content_decides_the_format(tmp_path):
    path = encode(tmp_path / "a.m4a", chord(1, 16_000), 16_000, "aac").rename(tmp_path / "a.wav")
    assert agreement_db(read_audio(path)[0][0, :16_000], chord(1, 16_000)) > 20


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "not a file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda path: path.write_text("<html>Not found</html>"), "not audio"),
        (lambda path: save(path, np.zeros(0)), "no samples"),
        (lambda path: save(path, [0.1, np.nan], subtype="FLOAT"), "NaN"),
        (lambda path: save(path, np.zeros((65, 10))), "65 channels"),
        (lambda path: silent_video(path.with_suffix(".mp4")).rename(path), "no audio track"),
    ],
)
def test_bad_files_are_named(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav")


def test_blocks_pass_through_in_bounded_memory(tmp_path):
    source = save(tmp_path / "long.wav", np.tile(babble(0, 1), 120))
    tracemalloc.start()
    with open_audio(source) as reader, create_audio(tmp_path / "copy.flac", reader.rate) as writer:
        for block in reader.blocks(16_000):
            writer.write(block[0])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e6
    np.testing.assert_array_equal(read_audio(tmp_path / "copy.flac")[0], read_audio(source)[0])


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_resampling_gives_the_same_sound_at_the_new_rate(rate):
    gains = np.arange(1, 7).reshape(2, 3, 1)
    audio = resample(gains * chord(1, rate), rate, 16_000)
    expected = gains * chord(1, 16_000)
    assert audio.shape == expected.shape
    assert agreement_db(audio[..., 500:-500], expected[..., 500:-500]) > 70


def test_wav_keeps_loud_floats(tmp_path):
    audio = np.stack([babble(0), babble(1)]) * 9
    write_audio(tmp_path / "loud.wav", audio, 8000)
    with pytest.warns(scipy.io.wavfile.WavFileWarning):  # of the PEAK chunk
        rate, written = scipy.io.wavfile.read(tmp_path / "loud.wav")
    assert rate == 8000
    np.testing.assert_array_equal(written.T, audio)


@pytest.mark.parametrize("suffix", [".flac", ".MP3", ".ogg", ".opus"])
def test_other_formats_scale_the_whole_file_down(tmp_path, suffix):
    audio = chord(2, 16_000) * np.repeat([1, 5], 16_000)
    with create_audio(tmp_path / f"loud{suffix}", 16_000) as writer:
        writer.write(audio[:16_000])
        writer.write(audio[16_000:])
    written, _ = soundfile.read(tmp_path / f"loud{suffix}")
    assert agreement_db(written, audio / np.abs(audio).max()) > (100 if suffix == ".flac" else 15)
    assert [path.name for path in tmp_path.iterdir()] == [f"loud{suffix}"]


@pytest.mark.parametrize(
    ("name", "audio", "rate", "cause"),
    [
        ("a.flac", [0.0, np.nan], 16_000, "NaN"),
        ("a.opus", [0.0, 0.1], 44_100, "44100 Hz"),
        ("a.txt", [0.0, 0.1], 16_000, r"\.wav"),
    ],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, name, audio, rate, cause):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(InputError, match=cause):
        write_audio(tmp_path / name, np.array(audio), rate)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_real_video_holds_the_speech_of_its_audio_file(real_data):
    audio, rate = read_audio(real_data / "samples/1001_DFA_ANG_XX.flv")
    heard = resample(audio.mean(axis=0), rate, 16_000)
    twin, _ = soundfile.read(real_data / "crema-d/1001_DFA_ANG_XX.opus")
    match = scipy.signal.correlate(heard, twin).max()
    assert match / np.linalg.norm(heard) / np.linalg.norm(twin) > 0.8
