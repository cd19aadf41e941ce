"""`train` from end to end: what a run holds, and how it resumes."""

import json
import shutil
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

from serjax.cli.commands import app
from serjax.core.errors import InputError
from serjax.inference.loading import load_system
from serjax.records.order import TrainingOrder
from serjax.runs.folder import Run
from serjax.training.loop import Trainer
from tests.checkpoints import write_tiny_checkpoint
from tests.recipes import (
    SPEAKERS,
    configure,
    predicted_scores,
    prepare_tones,
    read_predictions,
    run_python,
    train,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")

# Dies as the second fold's second checkpoint is about to get its name.
KILLED_IN_A_SAVE = """
import os, signal, sys
from serjax.cli import main

def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("fold-2/checkpoints/20"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main()
"""
RESUME_AND_EVALUATE = """
import pathlib, sys
from serjax.experiments.evaluation import evaluate
from tests.recipes import train

run = pathlib.Path(sys.argv[2])
train(sys.argv[1], run, "train.final=false")
print(evaluate(run)[1])
"""


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def copied_run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Trainer, "fit", lambda *_: pytest.fail("it trained"))


@pytest.fixture(scope="module")
def killed_run(tmp_path_factory, tiny_recipe, tiny_run, quick_compiles):
    folder = tmp_path_factory.mktemp("killed")
    job = run_python("-c", KILLED_IN_A_SAVE, "train", tiny_recipe, "--out", folder)
    assert job.returncode == -signal.SIGKILL, job.stderr
    assert read(folder / "metrics.json")["missing"] == ["fold-2"]
    return folder


def test_a_run_learns_and_scores_each_clip_once(tiny_run, tiny_records):
    metrics, rows = read(tiny_run / "metrics.json"), read_predictions(tiny_run)
    clips = sorted(map(str, tiny_records.parent.rglob("*.wav")))
    assert sorted(row["path"] for row in rows) == clips
    assert all(f"/{row['speaker']}/{row['label']}/" in row["path"] for row in rows)
    assert metrics["wa"] == np.mean([row["label"] == row["predicted"] for row in rows]) > 0.8
    np.testing.assert_allclose(predicted_scores(tiny_run).sum(1), 1, atol=1e-5)
    assert metrics["missing"] == []


def test_only_the_final_fit_hears_everyone(tiny_run):
    def heard(model):
        return set(read(tiny_run / model / "heard.json")["folder"])

    for fold in "12":
        tested = {row["speaker"] for row in read_predictions(tiny_run) if row["fold"] == fold}
        assert heard(f"fold-{fold}") == set(SPEAKERS) - tested
    assert heard("final") == set(SPEAKERS)


def test_the_resolved_config_is_the_one_that_ran(tiny_run, tiny_recipe):
    assert configure(tiny_run / "config.yaml") == configure(tiny_recipe)


def test_a_finished_run_exits_with_zero(copied_run, tiny_recipe, no_training):
    (copied_run / "report.html").unlink()
    result = CliRunner().invoke(app, ["train", str(tiny_recipe), "--out", str(copied_run)])
    assert result.exit_code == 0, result.output
    assert "pooled" in result.stdout and (copied_run / "report.html").is_file()


def test_a_run_killed_in_a_save_resumes_to_equal_an_unbroken_one(
    killed_run, tiny_run, tiny_recipe, tmp_path, monkeypatch
):
    steps, plan = [], TrainingOrder.__call__
    monkeypatch.setattr(
        TrainingOrder, "__call__", lambda order, step: steps.append(step) or plan(order, step)
    )
    train(tiny_recipe, run := shutil.copytree(killed_run, tmp_path / "run"))
    assert sorted(steps) == sorted([*range(10, 20), *range(read(run / "final/model.json")["step"])])
    for name in ("predictions.csv", "fold-2/model.json", "fold-2/model.safetensors"):
        assert (run / name).read_bytes() == (tiny_run / name).read_bytes()
    np.testing.assert_equal(load_system(run).variables, load_system(tiny_run).variables)


def test_what_four_devices_saved_resumes_and_loads_on_one(
    killed_run, tiny_run, tiny_recipe, tmp_path
):
    run = shutil.copytree(killed_run, tmp_path / "run")
    job = run_python("-c", RESUME_AND_EVALUATE, tiny_recipe, run, devices=1)
    assert job.returncode == 0, job.stderr
    for results in (run, run / job.stdout.strip()):
        np.testing.assert_allclose(predicted_scores(results), predicted_scores(tiny_run), atol=2e-3)


def test_jobs_share_a_run_by_folds(tiny_run, tiny_recipe, tmp_path):
    run = tmp_path / "run"
    settings = [f"data.cache={tiny_run / 'cache'}"]
    with Run(run).exclusive():  # a job that starts at the same moment leaves this
        pass
    metrics = train(tiny_recipe, run, *settings, fold=2)
    assert (metrics["missing"], metrics["examples"]) == (["fold-1"], 18)
    assert "not in these scores: fold-1" in (run / "report.html").read_text()
    with pytest.raises(InputError, match=r"no final fit.*fold-2"):
        load_system(run)

    with Run(run).claim("fold-1"):
        with pytest.raises(InputError, match="fold-1: another job is training it"):
            train(tiny_recipe, run, *settings, fold=1)
        assert train(tiny_recipe, run, *settings, fold=2) == metrics

    assert train(tiny_recipe, run, *settings, fold=1) == read(tiny_run / "metrics.json")
    assert Run(run).finished("final") and not (run / "cache").exists()


def test_a_changed_config_is_refused_by_name(copied_run, tiny_recipe, no_training):
    before = (copied_run / "config.yaml").read_text()
    with pytest.raises(InputError, match=r"seed was 0 and is now 1; train.steps was 20 and is now"):
        train(tiny_recipe, copied_run, "train.steps=30", "seed=1")
    assert (copied_run / "config.yaml").read_text() == before


def test_records_may_move_but_not_change(copied_run, tiny_recipe, tiny_records, no_training):
    moved = shutil.copytree(tiny_records, copied_run.parent / "moved")
    train(tiny_recipe, copied_run, f"data.records={moved}")
    changed = prepare_tones(copied_run.parent, takes=1)
    with pytest.raises(InputError, match="the records' fingerprint was"):
        train(tiny_recipe, copied_run, f"data.records={changed}")


def test_another_encoder_is_refused(copied_run, tiny_recipe, tmp_path, no_training):
    other = write_tiny_checkpoint(tmp_path / "encoder", seed=1)
    with pytest.raises(InputError, match="the encoder's digest was"):
        train(tiny_recipe, copied_run, f"encoder={other}")


def test_mistakes_are_refused_before_any_work(tiny_recipe, tiny_records, tmp_path, no_training):
    for overrides, out, fold, message in [
        ([], tmp_path / "run", 3, "folds of these records are 1 to 2"),
        (["task=emotions"], tmp_path / "run", None, "Did you mean 'emotion'"),
        (["data.records=nowhere"], tmp_path / "run", None, "nowhere: no such folder"),
        ([], tiny_records / "run", None, "lies inside the records"),
        ([], tiny_recipe.parent, None, "holds other files"),
    ]:
        with pytest.raises(InputError, match=message):
            train(tiny_recipe, out, *overrides, fold=fold)
        assert not (out / "run.json").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("final/model.safetensors", b"cut", "model.safetensors: the model's weights cannot be"),
        ("final/model.json", b'{"format_version": 2}', "format version 2"),
        ("final/model.safetensors", b"\x02\0\0\0\0\0\0\0{}", "weights are missing.*params/head"),
    ],
)
def test_a_damaged_model_is_refused(copied_run, name, content, message):
    (copied_run / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_system(copied_run)


def test_damaged_scores_are_named(copied_run, tiny_recipe):
    (copied_run / "fold-1" / "scores.npy").write_bytes(b"")
    with pytest.raises(InputError, match=r"scores\.npy: is damaged"):
        train(tiny_recipe, copied_run)


def test_a_cache_that_was_cut_short_is_named(copied_run, tiny_recipe):
    shutil.rmtree(copied_run / "final")
    [index] = copied_run.glob("cache/*/index.npz")
    index.write_bytes(index.read_bytes()[:99])
    with pytest.raises(InputError, match=r"features-\w+: is damaged; delete it"):
        train(tiny_recipe, copied_run)
