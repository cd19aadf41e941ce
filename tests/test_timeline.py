"""Emotions over time: `predict --timeline`, `predict -` and `Recognizer.stream`."""

import csv
import io
import json
import subprocess
import sys

import matplotlib.image
import numpy as np
import pytest
import scipy.signal

from serjax import InputError, Recognizer
from serjax.core.silence import is_steady
from tests import rooms
from tests.recipes import utterance
from tests.rooms import RATE
from tests.sounds import encode, save

pytestmark = pytest.mark.usefixtures("quick_compiles")


def syllables(label, seconds):
    tone = utterance(label, seconds=seconds)
    return tone * np.where(np.arange(len(tone)) % 8000 < 5500, 1, 0.3).astype(np.float32)


HISS = np.random.default_rng(0).normal(0, 0.05, 2 * RATE).astype(np.float32)
MEETING = np.concatenate([syllables("sad", 4), 0 * HISS, HISS, syllables("angry", 4.3)])


@pytest.fixture(scope="module")
def recognizer(tiny_run):
    return Recognizer.load(tiny_run)


def test_rows_cover_the_file_and_only_speech_gets_an_emotion(run, tiny_run, tmp_path):
    save(tmp_path / "day/$1_$.flac", scipy.signal.resample_poly(MEETING, 3, 1), 48_000)
    (tmp_path / "day/broken.wav").write_text("no sound")
    encode(tmp_path / "day/clip.mp4", syllables("happy", 1.5), RATE, "aac")
    options = ["--model", tiny_run, "--format", "csv", "--plot", "day.png"]
    status, output, _ = run("predict", "day", "--timeline", *options)
    *rows, broken, video = csv.DictReader(io.StringIO(output))
    assert status == 1 and "broken.wav" in broken["error"]
    assert [float(row["start"]) for row in rows] == [0, 2, 4, 6, 8, 10, 12]
    assert [float(row["end"]) for row in rows] == [2, 4, 6, 8, 10, 12, 12.3]
    assert video["label"] == "happy"
    labels = [row["label"] for row in rows]
    assert labels[:2] + labels[3:4] + labels[5:] == ["sad", "sad", "no speech", "angry", "angry"]
    assert matplotlib.image.imread(tmp_path / "day.png").std() > 0.1


def test_a_stream_answers_each_second_from_one_reused_buffer(recognizer):
    given, buffer = 0, np.zeros(1600, np.float32)

    def blocks():
        nonlocal given
        for block in np.split(MEETING, 123):
            given, buffer[:] = given + len(block), block
            yield buffer

    moments = []
    for moment in recognizer.stream(blocks(), RATE):
        assert given / RATE == pytest.approx(moment.end)
        moments.append(moment)
    assert [each.label for each in moments[2:8]] == ["sad"] * 2 + ["no speech"] * 4
    assert (
        moments[3].probabilities == recognizer.predict(MEETING[RATE : 4 * RATE], RATE).probabilities
    )
    assert moments[0].direction is None


def test_an_arrays_stream_has_the_direction_and_ignores_a_fan(recognizer):
    fan = rooms.heard(np.tile(HISS, 2) / 10, azimuth=250)
    audio = rooms.with_hiss(fan + rooms.heard(np.pad(rooms.voice(0), (2 * RATE, 0)), azimuth=130))
    moments = list(recognizer.stream(np.split(audio, 20, axis=1), RATE, rooms.circle(4)))
    assert [each.label == "no speech" for each in moments[1:]] == [True, False, False]
    assert moments[-1].direction == pytest.approx(130, abs=10)


def test_a_pipe_gives_json_lines(tiny_run):
    command = [sys.executable, "-m", "serjax", "predict", "-", "--model", tiny_run]
    pcm = (32_000 * MEETING[: 2 * RATE]).astype("<i2").tobytes()
    output = subprocess.check_output([*command, "--rate", "16000", "--tracks", "1"], input=pcm)
    lines = [json.loads(line) for line in output.splitlines()]
    assert [(x["end"], x["direction"], x["label"]) for x in lines] == [
        (1, None, "sad"),
        (2, None, "sad"),
    ]


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([], "no samples"),
        (HISS, "not one recording"),
        ([np.ones((800, 2))], "Transpose"),
        ([HISS, [HISS, HISS]], "after 1 ch"),
    ],
)
def test_wrong_blocks_are_named(recognizer, blocks, cause):
    with pytest.raises(InputError, match=cause):
        list(recognizer.stream(blocks, RATE))


def test_steady_sounds_are_told_from_a_voice_in_noise():
    time, noise = np.arange(RATE) / RATE, np.random.default_rng(0).standard_normal((8, RATE))
    hum = sum(np.sin(2 * np.pi * 50 * k * time) / k for k in range(1, 9))
    rumble = scipy.signal.sosfilt(scipy.signal.butter(4, 200, fs=RATE, output="sos"), noise)
    for sound in (
        rumble[:, 1000:],
        noise,
        scipy.signal.lfilter([1], [1, -0.99], noise),
        [hum],
        0 * noise,
    ):
        assert is_steady(np.float32(sound))
    voice = rooms.voice(0, 1)
    assert not is_steady(voice + voice.std() * noise[:1])
