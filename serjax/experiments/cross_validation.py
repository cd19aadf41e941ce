"""`serjax train`: every fold, the final fit, and the pooled results."""

import contextlib
import functools
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.config import to_plain
from serjax.core.errors import InputError, look_up
from serjax.core.files import atomic
from serjax.experiments.config import Config
from serjax.experiments.fitting import Fitter
from serjax.experiments.heard import write_heard
from serjax.experiments.results import Scored, write_results
from serjax.experiments.splits import Examples, Fold, make_folds, select
from serjax.experiments.starts import Start, Starts
from serjax.records.index import open_records
from serjax.runs.folder import BusyError, Run
from serjax.runs.layout import CACHE, FINAL, SCORES_FILE, fold_name
from serjax.runs.models import StoredModel, describe_model, save_model
from serjax.training.loop import Fit
from serjax.training.tasks import TASKS


def train(config: Config, out: Path, fold: int | None = None) -> dict[str, Any]:
    """Trains what the run still lacks, or only `fold`. Returns the contents of metrics.json.

    The job that finishes the last fold also makes the final fit.
    """
    job = _Job(config, Run(out))
    if fold is not None and not 1 <= fold <= len(job.folds):
        raise InputError(f"--fold {fold}: the folds of these records are 1 to {len(job.folds)}")
    chosen = job.folds if fold is None else [job.folds[fold - 1]]
    if config.train.final and fold is None:
        job.starts.source(None)  # a run that cannot end should not begin
    job.start(chosen)
    for each in chosen:
        job.train_fold(each)
        metrics = job.pool()
    if config.train.final and not metrics["missing"]:
        # When two folds end together, one job makes the final fit and the other is done.
        with contextlib.suppress(*[BusyError] if fold else []):
            job.train_final()
    return metrics


def cache_folder(config: Config, run: Run) -> Path:
    return Path(config.data.cache).expanduser() if config.data.cache else run.folder / CACHE


def _read_scores(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (EOFError, ValueError) as error:
        raise InputError(f"{path}: is damaged; delete its fold's folder to train again") from error


class _Job:
    def __init__(self, config: Config, run: Run) -> None:
        look_up(TASKS, config.task, "task")
        self.config, self.run = config, run
        self.selection = select(open_records(Path(config.data.records).expanduser()), config.data)
        self.folds = make_folds(self.selection, config.data)
        self.starts = Starts(config, self.selection)

    def start(self, folds: list[Fold]) -> None:
        """Checks everything that can be checked before any training."""
        for fold in folds:
            self.starts.source(fold)
        records = self.selection.records
        if self.run.folder.resolve().is_relative_to(records.folder.resolve()):
            raise InputError(f"{self.run.folder}: lies inside the records; choose another --out")
        resolved, identity = to_plain(self.config), to_plain(self.config)
        resolved["data"]["records"] = str(records.folder)
        if self.config.data.cache:
            resolved["data"]["cache"] = str(cache_folder(self.config, self.run).absolute())
        # Files may move and a final fit may be added later. Contents may not change.
        del identity["data"]["records"], identity["data"]["cache"], identity["train"]["final"]
        identity["the records' fingerprint"] = records.fingerprint
        identity["the encoder's digest"] = self.starts.of(self.folds[0]).digest
        speakers = [
            {part: self.selection.speakers(getattr(fold, part)) for part in ("validation", "test")}
            for fold in self.folds
        ]
        self.run.start(resolved, identity | {"folds": speakers}, labels=self.selection.labels)

    @functools.cached_property
    def fitter(self) -> Fitter:
        blueprint = self.starts.of(self.folds[0]).system.blueprint
        return Fitter(self.config, self.selection, blueprint, cache_folder(self.config, self.run))

    def train_fold(self, fold: Fold) -> None:
        with self.run.claim(fold_name(fold.number)) as folder:
            if self.run.finished(folder.name):
                return
            fitter, start = self.fitter, self.starts.of(fold)
            fit = fitter.fit_fold(start.system, fold, folder)
            scores = fitter.score(start.system, fit.variables, fold.test)
            with atomic(folder / SCORES_FILE) as partial:
                np.save(partial, scores)
            self._save(folder, start, fit, np.union1d(fold.train, fold.validation))

    def train_final(self) -> None:
        """With nobody left to validate on, it stops where the folds typically did."""
        with self.run.claim(FINAL) as folder:
            if self.run.finished(FINAL):
                return
            models = [describe_model(self.run.folder / fold_name(f.number)) for f in self.folds]
            steps = statistics.median_high(model["step"] for model in models)
            fitter, start, examples = self.fitter, self.starts.of(None), self.selection.examples
            self._save(
                folder, start, fitter.fit(start.system, examples, folder, steps=steps), examples
            )

    def pool(self) -> dict[str, Any]:
        with self.run.exclusive():
            scored, missing = [], []
            for fold in self.folds:
                name = fold_name(fold.number)
                if self.run.finished(name):
                    scores = _read_scores(self.run.folder / name / SCORES_FILE)
                    scored.append(Scored(str(fold.number), fold.test, scores))
                else:
                    missing.append(name)
            return write_results(self.run.folder, self.selection, scored, missing)

    def _save(self, folder: Path, start: Start, fit: Fit, heard: Examples) -> None:
        write_heard(folder, self.selection.records, heard, start.heard)
        system = start.system
        model = StoredModel(to_plain(system.blueprint), system.frozen, fit.variables)
        save_model(folder, model, system.frozen_digest, {"step": fit.step, "history": fit.history})
