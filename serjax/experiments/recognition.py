"""Trains a recogniser."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import to_plain
from serjax.core.errors import InputError, look_up
from serjax.experiments.augmentation import Augmentation
from serjax.experiments.config import Config
from serjax.experiments.front_ends import choose_stages, front_end_identity, front_end_note
from serjax.experiments.heard import Heard, joined
from serjax.experiments.inputs import Inputs
from serjax.experiments.job import Job
from serjax.experiments.results import write_results
from serjax.experiments.scoring import Scorer
from serjax.experiments.splits import Examples, Fold, Scored, make_folds, select
from serjax.experiments.starts import Starts
from serjax.metrics.classification import accuracy_scores, balanced_weights
from serjax.models.emotion import EmotionModel
from serjax.parallel.devices import replicate
from serjax.preparation.cache import cached_inputs
from serjax.records.clips import interleaved
from serjax.records.index import open_records
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.runs.folder import Run
from serjax.runs.models import StoredModel
from serjax.systems.recognition import System, Variables
from serjax.text.tokens import MOST_TOKENS
from serjax.training.calibration import calibrated
from serjax.training.loop import Fit, Trainer
from serjax.training.tasks import TASKS

_BALANCE = {"balanced": 1.0, "root": 0.5, "none": 0.0}


class RecognitionJob(Job):
    """Its fits share their compiled programs, which a finished run never makes."""

    def __init__(self, config: Config, run: Run) -> None:
        self._task = look_up(TASKS, config.task, "task")
        selection = select(open_records(Path(config.data.records).expanduser()), config.data)
        if config.video.encoder:
            selection.require_crops("faces")
        selection = selection.usable_by(config.modalities)
        super().__init__(config, run, selection, make_folds(selection, config.data))
        self.config, self._starts = config, Starts(config, selection)
        self._stages = choose_stages(selection.records, run)
        self._inputs = functools.lru_cache(maxsize=1)(self._open_inputs)
        self._augmentation = (
            Augmentation(config, selection.records, self.cache) if config.augment.copies else None
        )

    @functools.cached_property
    def _model(self) -> EmotionModel:
        return self._starts.of(self.folds[0]).system.blueprint.module()

    @functools.cached_property
    def _trainer(self) -> Trainer:
        config = self.config
        return Trainer(self._task(self._model, config.train), config.train, config.seed)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._model, self.config.train.micro_batch_size)

    def check(self, fold: Fold | None) -> None:
        self._starts.origins.of(fold)
        if fold and self._augmentation:
            self._augmentation.check(fold)
        config = self.config
        if fold and config.encoder:
            self.selection.require_sound(fold.train)
        weighs = len(config.modalities) > 1 and config.fusion.is_fitted
        if fold and (weighs or config.model.calibrate) and not len(fold.validation):
            key = f"fusion.kind={config.fusion.kind}" if weighs else "model.calibrate"
            raise InputError(
                f"{key} needs validation speakers, and fold {fold.number} has none. "
                "Raise data.validation"
            )

    def describe(self, resolved: dict[str, Any], identity: dict[str, Any]) -> None:
        identity |= self._starts.of(self.folds[0]).identity()
        del identity["text"]["vectors"]
        if self.config.video.encoder:
            identity["the faces' fingerprint"] = self.selection.records.reels["faces"].fingerprint
        identity |= front_end_identity(self.selection.records, self._stages)
        if self._augmentation:
            self._augmentation.stages.describe(resolved, identity)
            identity |= self._augmentation.identity

    def fit(
        self,
        fold: Fold | None,
        examples: Examples,
        folder: Path,
        validation: Examples | None = None,
        steps: int | None = None,
    ) -> Fit:
        config, start = self.config, self._starts.of(fold).system
        targets, clean = self.selection.targets, self._inputs(start)
        copies = self._augmentation.copies(start, examples) if self._augmentation else ()
        clips = interleaved([clean.clips, *copies])
        lengths = np.minimum(clips.lengths, self._crop_steps(start))
        sizes = bucket_sizes(lengths[clips.of(self.selection.examples)], config.data.buckets)
        order = TrainingOrder(clips, examples, sizes, config.train.batch_size, config.seed)
        weights = np.ones(len(targets), np.float32)
        weights[examples] = self._weights(targets[examples])
        inputs = dataclasses.replace(clean, clips=clips)
        source = functools.partial(inputs.batches, order, labels=targets, weights=weights)
        if validation is None:
            return self._trainer.fit(start.trained, source, folder, None, steps)
        validate = functools.partial(self._validate, clean, validation)
        fit = self._trainer.fit(start.trained, source, folder, validate, steps)
        truth = targets[validation]

        def scores(trained: Variables) -> np.ndarray:
            return self._sources(replicate(trained), clean, validation)

        variables = calibrated(fit.variables, scores, truth, self._weights(truth))
        return dataclasses.replace(fit, variables=variables)

    def score(self, fold: Fold, trained: Variables) -> Float[np.ndarray, "examples columns"]:
        inputs = self._inputs(self._starts.of(fold).system)
        return self._scorer(replicate(trained), inputs, fold.test)

    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        start = self._starts.of(fold)
        system = start.system
        model = StoredModel(
            to_plain(system.blueprint), system.frozen, trained, system.frozen_digest
        )
        return model, joined(start.heard, self._augmentation.heard if self._augmentation else {})

    def report(self, scored: Sequence[Scored], missing: Sequence[str]) -> dict[str, Any]:
        notes = front_end_note(self.selection.records, self._stages)
        return write_results(
            self.run.folder, self.selection, scored, missing, self.config.modalities, **notes
        )

    def _open_inputs(self, system: System) -> Inputs:
        records, examples = self.selection.records, self.selection.examples
        audio = functools.partial(
            cached_inputs, system, records, examples, self.cache, self._stages
        )
        return Inputs.of(system, self.selection, self.cache, audio)

    def _crop_steps(self, system: System) -> int:
        """`data.crop_seconds` in the steps of whatever the frozen stage yields."""
        if system.blueprint.encoder is None:
            return MOST_TOKENS
        waveform = np.zeros((1, int(self.config.data.crop_seconds * SAMPLE_RATE) or 1), np.float32)
        stage = functools.partial(self._model.apply, method="frozen_stage")
        return jax.eval_shape(stage, system.frozen, waveform, np.ones(1, np.int32))[0].shape[1]

    def _weights(self, truth: np.ndarray) -> Float[np.ndarray, " examples"]:
        return balanced_weights(truth, _BALANCE[self.config.train.class_weights])

    def _sources(
        self, trained: Variables, inputs: Inputs, examples: Examples
    ) -> Float[np.ndarray, "examples sources labels"]:
        scores = self._scorer(trained, inputs, examples)
        return scores.reshape(len(examples), -1, len(self.selection.labels))

    def _validate(self, inputs: Inputs, examples: Examples, trained: Variables) -> dict[str, float]:
        scores = self._sources(trained, inputs, examples)[:, 0]
        truth = self.selection.targets[examples]
        losses = -np.log(np.maximum(scores[np.arange(len(truth)), truth], 1e-12))
        loss = np.average(losses, weights=self._weights(truth))
        return {"loss": float(loss), **accuracy_scores(truth, scores.argmax(1))}
