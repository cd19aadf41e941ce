"""`serjax predict` and `serjax enhance`, as a shell calls them."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import serjax
from serjax.records.index import open_records
from tests import recipes, rooms
from tests.recipes import utterance
from tests.sounds import encode, save

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(scope="module")
def mixture():
    return rooms.with_hiss(rooms.heard(rooms.voice(0, 0.7)))


@pytest.fixture
def recording(tmp_path, mixture):
    np.savetxt(tmp_path / "array.txt", rooms.circle(4))
    return save(tmp_path / "room.wav", mixture, subtype="FLOAT")


def test_bad_files_leave_the_others_their_results(run, tiny_run, tmp_path):
    save(tmp_path / "très gai.WAV", utterance("happy", rate=44_100), 44_100)
    encode(tmp_path / "sad.m4a", utterance("sad"), 16_000, "aac")
    save(tmp_path / "quiet.flac", np.zeros(8000))
    save(tmp_path / "nan.wav", np.full(8000, np.nan), subtype="FLOAT")
    (tmp_path / "stub.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    names = ["très gai.WAV", "nan.wav", "quiet.flac", "stub.wav", "absent.wav", "sad.m4a"]

    status, output, errors = run("predict", *names, "--model", tiny_run, "--format", "json")
    entries = json.loads(output)
    assert status == 1
    assert [entry["path"] for entry in entries] == names
    assert [each.get("label") for each in entries] == [
        "happy",
        None,
        "no speech",
        None,
        None,
        "sad",
    ]
    for entry, cause in [(entries[1], "NaN"), (entries[3], "LFS"), (entries[4], "such file")]:
        assert entry["path"] in entry["error"] and cause in entry["error"]
        assert entry["error"] in errors


def test_a_name_like_a_formula_stays_text(run, tiny_run, tmp_path):
    save(tmp_path / "=1+1.wav", utterance("angry"))
    status, output, _ = run("predict", "=1+1.wav", "--model", tiny_run, "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(output))
    assert (status, row["path"], row["label"]) == (0, "'=1+1.wav", "angry")
    assert run("predict", "=1+1.wav", "--model", tiny_run)[1].split()[5:7] == ["=1+1.wav", "angry"]


def test_predict_enhances_unless_told_not_to(run, tiny_run, recording, mixture):
    recognizer = serjax.Recognizer.load(tiny_run)
    command = ["predict", recording, "--model", tiny_run, "--format", "json"]
    for options, expected in [
        (["--array", "array.txt", "--direction", 40], (mixture, 16_000, rooms.circle(4), 40)),
        (["--enhancer", "none"], (mixture[0], 16_000)),
        (["--enhancer", "wpe,mvdr", "--channels", "1"], (mixture[0], 16_000)),
    ]:
        (entry,) = json.loads(run(*command, *options)[1])
        assert entry["probabilities"] == recognizer.predict(*expected).probabilities


def test_every_way_to_give_the_microphones_writes_the_same(run, recording, mixture, tmp_path):
    expected = serjax.enhance(mixture, 16_000, rooms.circle(4), 40)
    singles = [save(tmp_path / f"{i}.wav", x, subtype="FLOAT") for i, x in enumerate(mixture, 8)]
    singles.sort()  # as a shell does: 10, 11, 8, 9
    usb = save(tmp_path / "usb.wav", np.insert(mixture, [0, 4], 0.1, axis=0), subtype="FLOAT")
    for inputs in ([recording], [*singles, "--per-microphone"], [usb, "--channels", "2-5"]):
        options = ["--array", "array.txt", "--direction", 40, "--out", "out/clean.wav"]
        assert run("enhance", *inputs, *options)[0] == 0
        written, rate = soundfile.read(tmp_path / "out/clean.wav", dtype="float32")
        assert rate == 16_000
        np.testing.assert_array_equal(written, expected)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("room.wav --out room.wav", "room.wav: is an input"),
        ("room.wav --out .", "room.wav: is an input"),
        ("old.flac --out .", "old.wav: lies beside the inputs"),
        ("room.wav short.wav --out old.wav", "is one file, for 2 inputs"),
        ("room.wav other/room.wav --out new", "would both be written"),
        ("room.wav --array linear15 --out old.wav", "room.wav: has 4 channels"),
        ("room.wav --channels 2-5 --out old.wav", "no track 5"),
        ("room.wav short.wav --per-microphone --out old.wav", "short.wav: ends after 900"),
        ("room.wav other/room.wav --per-microphone --out old.wav", "its rate is 8000 Hz"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_no_file(run, recording, tmp_path, command, cause):
    save(tmp_path / "short.wav", np.zeros(900))
    save(tmp_path / "other/room.wav", np.zeros(8000), 8000)
    save(tmp_path / "old.wav", np.zeros(10))
    save(tmp_path / "old.flac", np.zeros(20))

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    status, _, errors = run("enhance", *command.split())
    assert status == 1
    assert cause in errors
    assert files() == before


def test_a_preset_picks_its_microphones_from_the_devices_tracks(run, mixture, tmp_path):
    tracks = np.insert(mixture, [0, 4], rooms.voice(1, 0.7), axis=0)
    save(tmp_path / "usb/ann/sad/1.wav", tracks, subtype="FLOAT")
    options = ["--array", "respeaker4", "--direction", 40, "--out", "clean.wav"]
    status, _, errors = run("enhance", "usb/ann/sad/1.wav", *options)
    assert status == 0 and "listened to the given direction, 40 degrees" in errors
    written = soundfile.read(tmp_path / "clean.wav", dtype="float32")[0]
    np.testing.assert_array_equal(written, serjax.enhance(mixture, 16_000, "respeaker4", 40))
    assert run("prepare", "folder", "usb", "--array", "respeaker4", "--out", "records")[0] == 0
    np.testing.assert_allclose(open_records(tmp_path / "records").audio(0), mixture, atol=1e-4)


def test_names_that_are_not_utf8_are_written_and_printed(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    source = save(tmp_path / "in.wav", utterance("sad"))
    command = [sys.executable, "-m", "serjax", "enhance", source, "--out", folder]
    strict = os.environ | {"PYTHONIOENCODING": "utf-8"}
    assert subprocess.check_output(command, env=strict).strip() == bytes(folder / "in.wav")


@pytest.mark.parametrize("first_speaker", [0, 1001], ids=["new", "heard by the shipped enhancer"])
def test_array_records_train_on_what_predict_hears(
    run, tiny_recipe, tmp_path, recording, first_speaker
):
    lines = ["path,speaker,label,direction"]
    for index in range(8):
        label = ("angry", "sad")[index % 2]
        audio = rooms.with_hiss(rooms.heard(utterance(label, index, 0.7), order=2), -30, index)
        save(tmp_path / f"{index}.wav", audio)
        lines.append(f"{index}.wav,{first_speaker + index // 2},{label},40")
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    assert run("prepare", "manifest", "clips.csv", "--array", "array.txt", "--out", "rec")[0] == 0
    assert run("train", tiny_recipe, "data.records=rec", "--out", "run", "--fold", 1)[0] == 0

    row = recipes.read_predictions(tmp_path / "run")[0]
    options = ["--array", "array.txt", "--direction", 40, "--format", "json"]
    options += ["--enhancer", "wpe,mvdr"] * bool(first_speaker)
    (entry,) = json.loads(run("predict", row["path"], "--model", "run/fold-1", *options)[1])
    assert entry["probabilities"]["sad"] == pytest.approx(float(row["sad"]), abs=2e-3)
    identity = json.loads((tmp_path / "run/run.json").read_text())["identity"]
    assert ("the enhancer's digest" in identity) == (not first_speaker)


def test_importing_takes_no_device_and_predicting_needs_no_tensorflow(tiny_run):
    script = f"""
import os
import subprocess
import sys, serjax
assert "jax" not in sys.modules
serjax.Recognizer.load({str(tiny_run)!r}).predict([0.1, -0.1] * 400, 16000)
print(sorted({{"tensorflow", "torch", "transformers", "sklearn"}} & set(sys.modules)))
"""
    result = recipes.run_python("-c", script, devices=1)
    assert result.stdout.strip() == "[]", result.stderr
