"""`serjax compare`."""

import json

import numpy as np
import pytest
import scipy.stats

from serjax.core.tables import csv_text


def write_run(folder, right, speakers, order=slice(None)):
    rows = [
        [f"{number}.wav", speaker, 1, "sad", "sad" if is_right else "angry", 0.5]
        for number, (is_right, speaker) in enumerate(zip(right, speakers, strict=True))
    ]
    folder.mkdir()
    header = ["path", "speaker", "fold", "label", "predicted", "sad"]
    (folder / "predictions.csv").write_text(csv_text([header, *rows[order]]))


def compared(run, *names):
    status, out, _ = run("compare", *names, "--format", "json")
    assert status == 0
    return json.loads(out)[-1]


def test_the_t_test_is_scipys_whatever_the_rows_order(run, tmp_path):
    before, after = np.random.default_rng(0).random((2, 200)) < [[0.5], [0.6]]
    write_run(tmp_path / "a", before, np.arange(200) % 20)
    write_run(tmp_path / "b", after, np.arange(200) % 20, slice(None, None, -1))
    result = compared(run, "a", "b")
    theirs = scipy.stats.ttest_rel(after * 1.0, before * 1.0, alternative="greater").pvalue
    assert result["p_t_test"] == pytest.approx(theirs)
    assert result["wa_low"] < result["wa_gain"] == pytest.approx(after.mean() - before.mean())
    assert compared(run, "b", "a")["p_t_test"] == pytest.approx(1 - theirs)
    assert "p_bootstrap" in run("compare", "a", "b")[1]


def test_a_gain_on_one_speaker_convinces_the_t_test_and_not_the_bootstrap(run, tmp_path):
    speakers = np.arange(400) // 100
    write_run(tmp_path / "a", speakers > 0, speakers)
    write_run(tmp_path / "b", speakers >= 0, speakers)
    result = compared(run, "a", "b")
    assert result["p_t_test"] < 1e-10
    # The chance that four draws all miss that speaker.
    assert result["p_bootstrap"] == pytest.approx(0.75**4, abs=0.03)


def test_equal_runs_and_one_speaker_give_no_false_finding(run, tmp_path):
    write_run(tmp_path / "a", [True, False], ["ann"] * 2)
    result = compared(run, "a", "a")
    assert (result["p_t_test"], result["p_bootstrap"]) == (1, None)


def test_other_examples_are_refused(run, tmp_path):
    write_run(tmp_path / "a", [True] * 3, "xyz")
    write_run(tmp_path / "b", [True] * 2, "xy")
    status, _, error = run("compare", "a", "b")
    assert (status, "different examples (3 and 2). Only one has 2.wav" in error) == (1, True)
    write_run(tmp_path / "d", [True] * 3, "xyz")
    for name in "ad":
        (tmp_path / name / "metrics.json").write_text(json.dumps({"mixtures": name}))
    assert "mixed with other rooms" in run("compare", "a", "d")[2]
    assert "c: no such folder" in run("compare", "a", "c")[2]
    assert "two runs" in run("compare", "a")[2]
