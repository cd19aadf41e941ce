"""No model is tested on a speaker whom it, or the model it started from, has heard."""

import json
import shutil

import numpy as np
import pytest

from serjax.core.errors import InputError
from serjax.experiments.evaluation import evaluate
from serjax.inference.loading import load_system
from serjax.records.index import open_records
from serjax.training.loop import Fit, Trainer
from tests.recipes import (
    PITCHES,
    predicted_scores,
    read_predictions,
    train,
    utterance,
    write_records,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture
def unchanged_by_training(monkeypatch):
    monkeypatch.setattr(Trainer, "fit", lambda _, variables, *rest: Fit(variables, 1, []))


def tones(speakers, labels=("happy", "sad")):
    pairs = [(speaker, label) for speaker in speakers for label in labels * 2]
    return [(utterance(label, i), speaker, label) for i, (speaker, label) in enumerate(pairs)]


def clip_of(records, speaker):
    records = open_records(records)
    return records.audio(records.speakers.tolist().index(speaker))[0]


def folds_by_speaker(results):
    return {(row["speaker"], row["fold"]) for row in read_predictions(results)}


def test_its_own_records_give_the_runs_scores(run):
    metrics, results = evaluate(run)
    trained = json.loads((run / "metrics.json").read_text())
    assert {key: metrics[key] for key in trained} == trained
    assert folds_by_speaker(results) == folds_by_speaker(run)
    np.testing.assert_allclose(predicted_scores(results), predicted_scores(run), atol=1e-5)

    shutil.rmtree(run / "fold-1")
    assert evaluate(run)[0]["missing"] == ["fold-1"]


def test_other_records_are_scored_on_shared_labels_by_models_that_never_heard_them(
    run, tiny_records, tmp_path
):
    clips = [*tones(["eve", "ann", "alias"]), (utterance("angry"), "eve", "bored")]
    clips += [(clip_of(tiny_records, "bo"), "alias", "bored")]
    before = (run / "metrics.json").read_text()
    metrics, results = evaluate(run, write_records(tmp_path / "other", clips).folder)
    held_out = dict(folds_by_speaker(run))
    expected = {"eve": "final", "ann": held_out["ann"], "alias": held_out["bo"]}
    assert folds_by_speaker(results) == set(expected.items())
    assert (metrics["labels"], metrics["examples"]) == (["happy", "sad"], 12)
    assert (metrics["left_out"], metrics["unused_labels"]) == ({"bored": 2}, ["angry"])
    assert metrics["ua"] > 0.8
    np.testing.assert_allclose(predicted_scores(results, ["happy", "sad"]).sum(1), 1, atol=1e-5)
    assert "bored (2)" in (results / "report.html").read_text()
    assert (run / "metrics.json").read_text() == before


def test_what_cannot_be_evaluated_is_refused(run, tiny_records, tmp_path):
    everyone = [(clip_of(tiny_records, name), "eve", "sad") for name in ("ann", "bo", "cy", "di")]
    with pytest.raises(InputError, match="trained on speakers named eve"):
        evaluate(run, write_records(tmp_path / "heard", tones(["eve"]) + everyone).folder)
    with pytest.raises(InputError, match="fewer than two of the labels"):
        evaluate(run, write_records(tmp_path / "sad", tones(["eve"], ("sad",))).folder)
    with pytest.raises(InputError, match="is not a run"):
        evaluate(tiny_records)


def test_each_fold_starts_from_its_twin(tiny_run, tiny_recipe, tmp_path, unchanged_by_training):
    train(tiny_recipe, tmp_path, f"init={tiny_run}", f"data.cache={tiny_run / 'cache'}")
    for name in ("fold-1", "fold-2", "final"):
        new, old = (load_system(folder / name).variables for folder in (tmp_path, tiny_run))
        np.testing.assert_equal(new, old)


def test_another_corpus_starts_from_the_final_fit_and_remembers_its_speakers(
    tiny_run, tiny_recipe, tiny_records, tmp_path, unchanged_by_training
):
    records, run = write_records(tmp_path / "other", tones(["eve", "fay"])), tmp_path / "run"
    settings = [f"init={tiny_run}", f"data.records={records.folder}", "head.kind=bilstm"]
    assert train(tiny_recipe, run, *settings, fold=1)["labels"] == ["happy", "sad"]
    with pytest.raises(InputError, match="speakers named ann, bo, cy, di"):
        evaluate(run, tiny_records)


@pytest.mark.parametrize(
    ("model", "setting", "message"),
    [
        ("", "data.folds=4", "final: was trained on cy, whom fold 3 tests"),
        ("final", "seed=0", "final: was trained on ann, cy, whom fold 1 tests"),
        ("fold-1", "seed=0", "fold-1: was trained on bo, di, whom fold 2 tests"),
        ("", "model.depth=0.5", "set model.depth=1.0"),
    ],
)
def test_a_start_that_leaks_or_does_not_fit_is_refused(
    tiny_run, tiny_recipe, tmp_path, model, setting, message
):
    with pytest.raises(InputError, match=message):
        train(tiny_recipe, tmp_path / "run", f"init={tiny_run / model}", setting)
    assert not (tmp_path / "run").exists()


def test_a_start_with_no_final_fit_is_refused_before_the_folds(run, tiny_recipe, tmp_path):
    shutil.rmtree(run / "final")
    with pytest.raises(InputError, match=r"set train\.final=false"):
        train(tiny_recipe, tmp_path / "new", f"init={run}")
    assert not (tmp_path / "new").exists()


def test_an_official_split_that_shares_a_speaker_is_flagged_and_kept_apart(tiny_recipe, tmp_path):
    parts = [("ann", "train"), ("bo", "train"), ("cy", "validation"), ("ann", "test")]
    clips = [
        (utterance(label, seed), speaker, label, {"split": split})
        for seed, (speaker, split) in enumerate(parts)
        for label in PITCHES
    ]
    records = write_records(tmp_path / "records", clips, "msp-face").folder
    keys = [f"data.records={records}", "data.folds=null", "train.final=false"]
    for metrics in (
        train(tiny_recipe, tmp_path / "run", *keys),
        evaluate(tmp_path / "run")[0],
    ):
        assert (metrics["examples"], metrics["shared_speakers"]) == (3, ["ann"])
    assert "also trains on 1 of its test speakers" in (tmp_path / "run/report.html").read_text()
