"""One call of `serjax train`: what it does for each fold, whatever the task."""

import abc
import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.config import build, to_plain
from serjax.core.errors import InputError
from serjax.core.files import atomic
from serjax.experiments.config import BaseConfig
from serjax.experiments.heard import Heard, write_heard
from serjax.experiments.splits import Examples, Fold, Scored, Selection
from serjax.models.fusion import CALIBRATION
from serjax.runs.folder import Run
from serjax.runs.layout import CACHE, FINAL, SCORES_FILE, fold_name
from serjax.runs.models import StoredModel, describe_model, load_trained, save_model
from serjax.training.loop import Fit
from serjax.training.step import Variables


def cache_folder(config: BaseConfig, run: Run) -> Path:
    return Path(config.data.cache).expanduser() if config.data.cache else run.folder / CACHE


class Job(abc.ABC):
    """A task's subclass fits, scores and stores models. A `fold` of None is the final fit."""

    def __init__(
        self, config: BaseConfig, run: Run, selection: Selection, folds: list[Fold]
    ) -> None:
        self.run, self.selection, self.folds = run, selection, folds
        self.cache, self._config = cache_folder(config, run), config
        self.first = folds[0]  # of those that this job trains

    @abc.abstractmethod
    def check(self, fold: Fold | None) -> None:
        """Refuses, before any training, a fit that could not be made."""

    @abc.abstractmethod
    def describe(self, resolved: dict[str, Any], identity: dict[str, Any]) -> None:
        """Adds to the two configs: where files were found, and what must not change."""

    @abc.abstractmethod
    def fit(
        self,
        fold: Fold | None,
        examples: Examples,
        folder: Path,
        validation: Examples | None = None,
        steps: int | None = None,
    ) -> Fit: ...

    @abc.abstractmethod
    def score(self, fold: Fold, trained: Variables) -> np.ndarray:
        """A row for each of the fold's test examples."""

    @abc.abstractmethod
    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        """The model, and whom it had heard before this fit."""

    @abc.abstractmethod
    def report(self, scored: Sequence[Scored], missing: Sequence[str]) -> dict[str, Any]: ...

    def start(self, folds: list[Fold]) -> None:
        self.first = folds[0]
        for fold in folds:
            self.check(fold)
        records = self.selection.records
        if self.run.folder.resolve().is_relative_to(records.folder.resolve()):
            raise InputError(f"{self.run.folder}: lies inside the records; choose another --out")
        resolved, identity = to_plain(self._config), to_plain(self._config)
        resolved["data"]["records"] = str(records.folder)
        if self._config.data.cache:
            resolved["data"]["cache"] = str(self.cache.absolute())
        # Files may move and a final fit may be added later. Contents may not change.
        del identity["data"]["records"], identity["data"]["cache"], identity["train"]["final"]
        identity["the records' fingerprint"] = records.fingerprint
        self.describe(resolved, identity)
        speakers = [
            {part: self.selection.speakers(getattr(fold, part)) for part in ("validation", "test")}
            for fold in self.folds
        ]
        identity["folds"] = speakers
        self.run.start(resolved, identity, self._with_defaults, labels=self.selection.labels)

    def _with_defaults(self, stored: dict[str, Any]) -> dict[str, Any]:
        return to_plain(build(type(self._config), stored, str(self.run.folder)))

    def train_fold(self, fold: Fold) -> None:
        with self.run.claim(fold_name(fold.number)) as folder:
            if self.run.finished(folder.name):
                return
            fit = self._fit_fold(fold, folder)
            scores = self.score(fold, fit.variables)
            with atomic(folder / SCORES_FILE) as partial:
                np.save(partial, scores)
            self._save(folder, fold, fit, fold.heard)

    def train_final(self) -> None:
        """With nobody left to validate on, it stops where the folds typically did."""
        with self.run.claim(FINAL) as folder:
            if self.run.finished(FINAL):
                return
            models = [describe_model(self.run.folder / fold_name(f.number)) for f in self.folds]
            steps = statistics.median_high(model["step"] for model in models)
            examples = self.selection.examples
            folds = (load_trained(self.run.folder / fold_name(f.number)) for f in self.folds)
            fit = _calibrated_like(self.fit(None, examples, folder, steps=steps), folds)
            self._save(folder, None, fit, examples)

    def pool(self) -> dict[str, Any]:
        with self.run.exclusive():
            scored, missing = [], []
            for fold in self.folds:
                name = fold_name(fold.number)
                if self.run.finished(name):
                    scores = _read_scores(self.run.folder / name / SCORES_FILE)
                    training = describe_model(self.run.folder / name)
                    scored.append(Scored(str(fold.number), fold.test, scores, fold, training))
                else:
                    missing.append(name)
            return self.report(scored, missing)

    def _fit_fold(self, fold: Fold, folder: Path) -> Fit:
        """Validation speakers choose the step. With `train.refit` they then join the training."""
        if not len(fold.validation):
            return self.fit(fold, fold.train, folder)
        if not self._config.train.refit:
            return self.fit(fold, fold.train, folder, fold.validation)
        search = self.fit(fold, fold.train, folder / "search", fold.validation)
        refit = self.fit(fold, fold.heard, folder, steps=search.step)
        refit = _calibrated_like(refit, [search.variables])
        return dataclasses.replace(refit, history=search.history, losses=search.losses)

    def _save(self, folder: Path, fold: Fold | None, fit: Fit, heard: Examples) -> None:
        model, earlier = self.stored(fold, fit.variables)
        write_heard(folder, self.selection.records, heard, earlier)
        save_model(folder, model, {"step": fit.step, "history": fit.history, "losses": fit.losses})


def _calibrated_like(fit: Fit, others: Iterable[Variables]) -> Fit:
    """A fit with nobody to validate on takes the mean calibration of those that had."""
    if CALIBRATION not in fit.variables:
        return fit
    mean = jax.tree.map(lambda *x: np.mean(x, axis=0), *(each[CALIBRATION] for each in others))
    return dataclasses.replace(fit, variables=fit.variables | {CALIBRATION: mean})


def _read_scores(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (EOFError, ValueError) as error:
        raise InputError(f"{path}: is damaged; delete its fold's folder to train again") from error
