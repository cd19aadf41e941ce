"""Fits one model: a fold's, or the final one."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import look_up
from serjax.experiments.config import Config
from serjax.experiments.scoring import Scorer
from serjax.experiments.splits import Examples, Fold, Selection
from serjax.metrics.classification import accuracy_scores, balanced_weights
from serjax.parallel.devices import replicate
from serjax.preparation.cache import cached_inputs
from serjax.records.clips import Clips
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.records.pipeline import batches
from serjax.systems.recognition import Blueprint, System, Variables
from serjax.training.loop import Fit, Trainer
from serjax.training.tasks import TASKS


class Fitter:
    """Holds what the fits of a run share, the compiled programs above all."""

    def __init__(
        self, config: Config, selection: Selection, blueprint: Blueprint, cache: Path
    ) -> None:
        self._config, self._selection, self._cache = config, selection, cache
        self._model = blueprint.module()
        task = look_up(TASKS, config.task, "task")(self._model, config.train)
        self._trainer = Trainer(task, config.train, config.seed)
        self._scorer = Scorer(self._model, config.train.micro_batch_size)

    def fit_fold(self, start: System, fold: Fold, folder: Path) -> Fit:
        """Validation speakers choose the step. With `train.refit` they then join the training."""
        if not len(fold.validation):
            return self.fit(start, fold.train, folder)
        if not self._config.train.refit:
            return self.fit(start, fold.train, folder, fold.validation)
        search = self.fit(start, fold.train, folder / "search", fold.validation)
        refit = self.fit(start, np.union1d(fold.train, fold.validation), folder, steps=search.step)
        return dataclasses.replace(refit, history=search.history)

    def fit(
        self,
        start: System,
        examples: Examples,
        folder: Path,
        validation: Examples | None = None,
        steps: int | None = None,
    ) -> Fit:
        config, targets, clips = self._config, self._selection.targets, self._inputs(start)
        lengths = np.minimum(clips.lengths, self._crop_steps(start))
        sizes = bucket_sizes(lengths[clips.of(self._selection.examples)], config.data.buckets)
        order = TrainingOrder(clips, examples, sizes, config.train.batch_size, config.seed)
        weights = np.ones(len(targets), np.float32)
        if config.train.class_weights == "balanced":
            weights[examples] = balanced_weights(targets[examples])
        source = functools.partial(batches, clips, order, labels=targets, weights=weights)
        validate = (
            None if validation is None else functools.partial(self._validate, clips, validation)
        )
        return self._trainer.fit(start.trained, source, folder, validate, steps)

    def score(
        self, start: System, trained: Variables, examples: Examples
    ) -> Float[np.ndarray, "examples labels"]:
        return self._scorer(replicate(trained), self._inputs(start), examples)

    def _inputs(self, system: System) -> Clips:
        return cached_inputs(system, self._selection.records, self._selection.examples, self._cache)

    def _crop_steps(self, system: System) -> int:
        """`data.crop_seconds` in the steps of whatever the frozen stage yields."""
        waveform = np.zeros((1, int(self._config.data.crop_seconds * SAMPLE_RATE) or 1), np.float32)
        stage = functools.partial(self._model.apply, method="frozen_stage")
        return jax.eval_shape(stage, system.frozen, waveform, np.ones(1, np.int32))[0].shape[1]

    def _validate(self, clips: Clips, examples: Examples, trained: Variables) -> dict[str, float]:
        scores, truth = self._scorer(trained, clips, examples), self._selection.targets[examples]
        losses = -np.log(np.maximum(scores[np.arange(len(truth)), truth], 1e-12))
        balanced = self._config.train.class_weights == "balanced"
        loss = np.average(losses, weights=balanced_weights(truth) if balanced else None)
        return {"loss": float(loss), **accuracy_scores(truth, scores.argmax(1))}
