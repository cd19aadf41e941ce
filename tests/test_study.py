"""`serjax study`: planning, reuse and the table."""

import csv
import json
import shutil
from pathlib import Path

import filelock
import pytest
import yaml

from serjax.core.errors import InputError
from serjax.experiments.study import running
from serjax.experiments.study.plan import Study
from serjax.experiments.study.table import Table, _latex, _markdown
from tests import recipes

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture
def study(tmp_path, tiny_recipe):
    stages = {
        "first": {"recipe": str(tiny_recipe), "train": {"steps": 4}, "title": "<b> & 5%"},
        "second": {"like": "first", "init": "first", "against": "first", "paper": [0.5, 0.4, 0.3]},
    }
    keys = {"rows": ["second", "first"], "stages": stages, "train": {"final": False}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys))
    return tmp_path / "study.yaml"


@pytest.fixture
def trained(monkeypatch):
    calls, real = [], running.train

    def train(config, out, fold):
        calls.append((out.name, fold))
        return real(config, out, fold)

    monkeypatch.setattr(running, "train", train)
    monkeypatch.setattr(running.jax, "clear_caches", lambda: None)
    return calls


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_each_step_runs_once_and_only_while_nothing_changes(run, study, trained, tmp_path):
    def call(*arguments):
        trained.clear()
        status, out, error = run("study", study, "--out", "out", *arguments)
        assert status == 0, error
        return out

    assert "second  first  1,2" in call("--dry-run")
    assert not (tmp_path / "out").exists()
    call("--only", "second", "--fold", "2")
    assert trained == [("first", 2), ("second", 2)]
    (tmp_path / "out/second/metrics.json").unlink()  # as if it had been killed just before
    call()
    assert trained == [("first", 1), ("second", 1)]
    rows = read_table(tmp_path / "out/table.csv")
    assert list(rows[0])[:4] == ["system", "wa", "ua", "macro_f1"]
    assert [(row["system"], row["folds"]) for row in rows] == [("second", "1 2"), ("first", "1 2")]
    assert (
        float(rows[0]["ua"]) == json.loads((tmp_path / "out/second/metrics.json").read_text())["ua"]
    )
    assert read_table(tmp_path / "out/tests.csv")[0]["against"] == "first"
    assert "&lt;b&gt;" in (tmp_path / "out/table.html").read_text()

    out = call("stages.first.seed=1", "--only", "first", "--fold", "1")
    assert trained == [("first", 1)]
    assert "Not in this table yet: second" in out
    call()
    assert trained == []  # the earlier run has come back
    assert read_table(tmp_path / "out/table.csv") == rows


def test_changed_records_are_noticed_and_moved_ones_are_not(study, tiny_records, tmp_path):
    def mark(records):
        planned = Study(study, [f"data.records={records}"], tmp_path / "out")
        return running.Marks().of(planned.rows[0])

    shutil.copytree(tiny_records, tmp_path / "moved")
    assert mark(tmp_path / "moved") == mark(tiny_records)
    assert mark(recipes.prepare_tones(tmp_path / "other", seed=1)) != mark(tiny_records)


def test_a_run_comes_back_after_a_typo(run, study, trained):
    assert run("study", study, "--out", "out", "--only", "first", "--fold", 1)[0] == 0
    assert run("study", study, "--out", "out", "encoder=/no/such/folder", "--fold", 1)[0] == 1
    trained.clear()
    assert run("study", study, "--out", "out", "--only", "first", "--fold", 1)[0] == 0
    assert trained == []


def test_a_stage_in_training_is_not_given_other_settings(run, study, tmp_path):
    first = Study(study, [], tmp_path / "out").rows[1]
    running.Marks().make_room(first)
    with filelock.FileLock(first.folder / ".fold-1.lock"):
        assert "another job is training" in run("study", study, "seed=2", "--out", "out")[2]


def test_stages_whose_folds_differ_are_refused_at_once(run, study):
    error = run("study", study, "stages.second.data.folds=4", "--out", "out", "--dry-run")[2]
    assert "would test different speakers" in error


def test_a_folder_of_other_files_is_left_alone(run, study, tmp_path):
    (tmp_path / "out/first").mkdir(parents=True)
    (tmp_path / "out/first/notes.txt").write_text("mine")
    assert "no study made" in run("study", study, "--out", "out")[2]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("train.stepz=3", "Did you mean 'train.steps'"),
        ("stages.frist.seed=3", "Did you mean 'first'"),
        ("stages.first.train.stepz=3", "stage first: unknown key 'train.stepz'"),
        ("stages.first.like=second", "is like itself"),
        ("stages.first.init=second", "needs itself"),
        ("rows=third", "unknown stage 'third'"),
    ],
)
def test_mistakes_are_refused_before_any_work(study, tmp_path, key, message):
    with pytest.raises(InputError, match=message):
        Study(study, [key], tmp_path / "out")


def test_typed_keys_reach_the_stages_that_have_them(tiny_records, tmp_path):
    keys = [f"data.records={tiny_records}", "data.noise=n", f"data.transfer={tiny_records}"]
    keys += [
        "encoder=e",
        "video.encoder=v",
        "train.steps=7",
        "stages.mcse.train.steps=9",
        "data.folds=3",
    ]
    planned = Study(Path("configs/ravdess/study.yaml"), keys, tmp_path)
    stages = {stage.name: stage.config for stage in planned.stages_for()}
    assert [stages[x].train.steps for x in ("front_end", "raw", "mcse")] == [7, 7, 9]
    assert [stages[x].modalities for x in ("raw", "video")] == [("audio",), ("video",)]
    assert (stages["mcse_late"].encoder, stages["mcse_late"].video.encoder) == ("e", "v")
    assert stages["mcse"].frontend == str(tmp_path / "front_end")
    assert stages["mcse-transfer"].frontend == str(tmp_path / "front_end/fold-1")
    assert (stages["mcse"].data.folds, stages["mcse-transfer"].data.folds) == (3, None)
    assert "mcse_early-transfer" not in stages  # those records have no faces


def test_rows_that_lack_their_data_say_so(run, tiny_records):
    keys = "configs/ravdess/study.yaml", f"data.records={tiny_records}", "data.noise=."
    assert "needs data.transfer=RECORDS" in run("study", *keys, "--out", "o", "--dry-run")[1]
    assert "cmgan needs data.transfer" in run("study", *keys, "--out", "o", "--only", "cmgan")[2]


def test_titles_stay_text():
    [cells] = Table([{"system": "a_b", "title": r"5% | \input{x}", "wa": 0.5}], [], []).parts()
    assert r"| a_b | 5% \| \\input{x} | 50.0 |" in _markdown(cells)
    assert r"a\_b & 5\% \textbar{} \textbackslash{}input\{x\} & 50.0 \\" in _latex(cells)
