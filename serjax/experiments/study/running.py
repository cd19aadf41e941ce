"""Runs the stages that a study still lacks."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import filelock
import jax

from serjax.core.errors import InputError
from serjax.core.files import read_json
from serjax.core.progress import notify
from serjax.experiments.cross_validation import train
from serjax.experiments.splits import tested_speakers
from serjax.experiments.study.freshness import Marks
from serjax.experiments.study.plan import Stage, Study
from serjax.experiments.study.table import Table, write_table
from serjax.runs.folder import Run
from serjax.runs.layout import METRICS_FILE, fold_name


@dataclasses.dataclass(frozen=True)
class Step:
    stage: Stage
    fold: int


def run_study(study: Study, only: Sequence[str] = (), fold: int | None = None) -> Table:
    """The table is written again after each step, from all that has finished."""
    for stage in study.stages_for(only):
        if stage.lack and stage.name in only:
            raise InputError(f"{stage.name} needs {stage.lack}")
    marks, steps = Marks(), _steps(study, only, fold)
    for number, step in enumerate(steps, 1):
        if _is_done(step, marks):
            continue
        stage = step.stage
        notify(f"Step {number} of {len(steps)}: {stage.name}, fold {step.fold}")
        if aside := marks.make_room(stage):
            notify(f"Its config or data have changed, so its earlier run is now {aside}")
        # Another job may need the same step, and then this one waits for it.
        with filelock.FileLock(stage.folder / f".{fold_name(step.fold)}.lock"):
            marks.require_current(stage)
            if stage.config and not _is_done(step, marks):
                train(stage.config, stage.folder, step.fold)
        jax.clear_caches()
        write_table(study, marks)
    return write_table(study, marks)


def dry_run(study: Study, only: Sequence[str] = (), fold: int | None = None) -> list[list[str]]:
    """A header, and a row for each stage. Nothing is written."""
    marks, steps, rows = Marks(), _steps(study, only, fold), [["Stage", "Needs", "To do", "Done"]]
    for stage in study.stages_for(only):
        own = [(str(x.fold), _is_done(x, marks)) for x in steps if x.stage is stage]
        to_do, done = (",".join(x for x, is_done in own if is_done == y) for y in (False, True))
        needs = ", ".join(each.name for each in stage.needs.values())
        rows.append([stage.name, needs, f"needs {stage.lack}" if stage.lack else to_do, done])
    return rows


def _steps(study: Study, only: Sequence[str], fold: int | None) -> list[Step]:
    """Fold by fold, so that a study that is cut short has whole folds to show."""
    steps: dict[tuple[str, int], Step] = {}
    folds = {x.name: tested_speakers(x.config) for x in study.stages_for(only) if x.config}

    def add(stage: Stage, number: int) -> None:
        _require_files(stage)
        for needed in stage.needs.values():
            is_twin = needed.config and needed.about.corpus == stage.about.corpus
            if is_twin and folds[needed.name] != folds[stage.name]:
                raise InputError(
                    f"{stage.name} and {needed.name}, which it needs, would test different "
                    "speakers. Give them the same folds, or name data.test_speakers"
                )
            add(needed, number if is_twin else 1)
        if stage.config:
            steps.setdefault((stage.name, number), Step(stage, number))

    ends = {stage.name for stage in (*study.rows, *study.transfers.values())}
    stages = [x for x in study.stages_for(only) if x.config and x.name in ends]
    counts = [1 if stage.is_transferred else len(folds[stage.name]) for stage in stages]
    most = max(counts, default=1)
    if fold is not None and not 1 <= fold <= most:
        raise InputError(f"--fold {fold}: the folds of these records are 1 to {most}")
    for number in [fold] if fold else range(1, most + 1):
        for stage in (x for x, count in zip(stages, counts, strict=True) if number <= count):
            add(stage, number)
    return list(steps.values())


def _require_files(stage: Stage) -> None:
    """Now, and not hours later when the stage's turn comes."""
    noise = getattr(stage.config.data, "noise", None) if stage.config else None
    for name in filter(None, (noise, stage.about.given)):
        if not Path(name).expanduser().exists():
            raise InputError(f"{name}: no such file or folder, and {stage.name} needs it")


def _is_done(step: Step, marks: Marks) -> bool:
    """A job that was killed between a fold's end and its report has not finished."""
    folder, name = step.stage.folder, fold_name(step.fold)
    if not (marks.is_current(step.stage) and Run(folder).finished(name)):
        return False
    report = Path(folder, METRICS_FILE)
    return report.is_file() and name not in read_json(report)["missing"]
