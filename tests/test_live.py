"""Enhancing a stream as it arrives."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from pystoi import stoi

from serjax.core.geometry import load_array
from serjax.inference.enhancer import Enhancer
from serjax.media.recording import Stream
from tests import rooms
from tests.rooms import RATE, level_db
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

ARRAY = rooms.circle(4)
VOICES = [rooms.voice(seed, 4) for seed in range(2)]
MIXTURE = rooms.with_hiss(rooms.heard(VOICES[0]) + rooms.heard(VOICES[1], azimuth=130))
METHODS = pytest.mark.parametrize("stages", [None, "wpe,mvdr"])


def outputs(blocks, stages=None, array=ARRAY):
    return Enhancer.of(array, 40, stages)(Stream("live", RATE, 4, iter(blocks), live=True))


def live(audio, *settings, block=1000):
    blocks = np.split(audio, range(block, audio.shape[1], block), axis=1)
    return np.concatenate(list(outputs(blocks, *settings)))


@METHODS
def test_the_talker_gets_clearer_however_the_blocks_arrive(stages):
    talker, target = live(MIXTURE, stages), rooms.heard(VOICES[0], order=0)[0]
    assert talker.shape == target.shape
    assert stoi(target, talker, RATE) > stoi(target, MIXTURE[0], RATE) + 0.08
    np.testing.assert_array_equal(live(MIXTURE, stages, block=20_011), talker)


def test_no_sample_waits_for_more_than_a_quarter_of_a_second_of_input():
    given, got = 0, 0

    def blocks():
        nonlocal given
        for block in np.split(MIXTURE[:, :RATE], 125, axis=1):
            given += block.shape[1]
            yield block

    for output in outputs(blocks()):
        assert given - got <= 0.256 * RATE
        got += len(output)
    assert got == RATE


@METHODS
def test_speech_survives_digital_silence(stages):
    burst = MIXTURE[:, : 2 * RATE]
    earlier, pause, later = np.split(live(np.hstack([burst, 0 * burst, burst]), stages), 3)
    assert abs(level_db(later, earlier)) < 3
    assert not pause[1000:-1000].any()
    assert not live(0 * burst, stages).any()


def test_a_dead_reference_microphone_is_left_out():
    talker = live(MIXTURE * np.float32([[0], [1], [1], [1]]))
    target = rooms.heard(VOICES[0], order=0)[1]
    assert stoi(target, talker, RATE) > stoi(target, MIXTURE[1], RATE) + 0.05


def test_without_an_array_two_microphones_are_enhanced_and_a_call_is_added_up():
    def second_half(audio):
        stream = Stream("live", RATE, 2, iter([audio]), live=True)
        talker = np.concatenate(list(Enhancer.of()(stream)))
        return agreement_db(talker[RATE:], audio.sum(axis=0)[RATE:])

    assert second_half(MIXTURE[:2, : 2 * RATE]) < 10
    assert second_half(rooms.with_hiss(np.stack(VOICES))[:, : 2 * RATE]) > 100


def start(*options):
    command = [sys.executable, "-m", "serjax", "enhance", "-", "--rate", "16000", *options]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)


def test_a_pipe_with_a_presets_tracks_gives_what_python_does():
    microphones = np.rint(MIXTURE[:, :RATE] * 32768).astype("<i2")
    tracks = np.insert(microphones, [0, 4], 999, axis=0)
    with start("--array", "respeaker4", "--direction", "40") as process:
        output, errors = process.communicate(tracks.T.tobytes() + b"cut")
    expected = live(microphones / np.float32(32768), None, load_array("respeaker4"))
    assert process.returncode == 0
    assert b"listening to the given direction, 40 degrees" in errors
    assert agreement_db(np.frombuffer(output, "<i2") / 32768, expected) > 50


def test_an_interrupt_keeps_what_was_recorded(tmp_path):
    with start("--tracks", "4", "--encoding", "f32le", "--out", tmp_path / "kept.wav") as process:
        process.stdin.write(MIXTURE[:, :3000].T.tobytes())
        process.stdin.flush()
        assert b"the dominant talker" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert soundfile.info(tmp_path / "kept.wav").frames == 3000


def test_an_error_keeps_what_was_recorded(tmp_path):
    sound = np.append(np.tile(MIXTURE[0], 2), np.float32(np.nan))
    with start("--tracks", "1", "--encoding", "f32le", "--out", tmp_path / "kept.wav") as process:
        errors = process.communicate(sound.tobytes())[1]
    assert process.returncode == 1 and b"kept.wav holds what came before" in errors
    assert soundfile.info(tmp_path / "kept.wav").duration > 6


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ([], b"", b"add --tracks"),
        (["--tracks", "1"], b"", b"has no samples"),
        (["--tracks", "1"], b"RIFF" + bytes(40), b"has a file's header"),
        (["--tracks", "3", "--array", "respeaker4"], b"", b"has 3 channels, but the array has 4"),
    ],
)
def test_a_wrong_pipe_is_named(options, data, cause):
    with start(*options) as process:
        output, errors = process.communicate(data)
    assert (process.returncode, output) == (1, b"")
    assert cause in errors
