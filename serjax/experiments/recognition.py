"""Trains a recogniser."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.batch import Batch
from serjax.core.config import to_plain
from serjax.core.errors import InputError, look_up
from serjax.core.files import atomic
from serjax.experiments.augmentation import Augmentation
from serjax.experiments.config import Config
from serjax.experiments.front_ends import FrontEnds, keep_front_end
from serjax.experiments.heard import Heard, joined
from serjax.experiments.hearing import Hearing
from serjax.experiments.inputs import Inputs
from serjax.experiments.job import Job
from serjax.experiments.quality import mean_quality, quality
from serjax.experiments.results import write_results
from serjax.experiments.scoring import Scorer
from serjax.experiments.splits import Examples, Fold, Scored, make_folds, select, thinned
from serjax.experiments.starts import Starts
from serjax.inference.front_end import FrontEnd
from serjax.metrics.classification import accuracy_scores, balanced_weights
from serjax.models.emotion import EmotionModel
from serjax.parallel.devices import replicate
from serjax.records.clips import Clips, interleaved
from serjax.records.index import open_records
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.runs.folder import Run
from serjax.runs.layout import FINAL, QUALITY_FILE, RUN_FILE, fold_name
from serjax.runs.models import StoredModel
from serjax.systems.recognition import System, Variables
from serjax.text.tokens import MOST_TOKENS
from serjax.training.calibration import calibrated
from serjax.training.loop import Fit, Trainer
from serjax.training.step import Task
from serjax.training.tasks import TASKS

Source = Callable[[range], Iterator[Batch]]
Columns = Float[np.ndarray, "examples columns"]

_BALANCE = {"balanced": 1.0, "root": 0.5, "none": 0.0}


class RecognitionJob(Job):
    """Its fits share their compiled programs, which a finished run never makes."""

    def __init__(self, config: Config, run: Run) -> None:
        look_up(TASKS, config.task, "task")
        records = open_records(Path(config.data.records).expanduser()).repeated(config.mixtures)
        selection = select(records, config.data)
        if config.video.encoder:
            selection.require_crops("faces")
        selection = selection.usable_by(config.modalities)
        folds = [
            thinned(x, selection, config.data.train_share)
            for x in make_folds(selection, config.data)
        ]
        super().__init__(config, run, selection, folds)
        self.config, self.starts = config, Starts(config, selection)
        self.front_ends = FrontEnds(config, selection, run)
        self.hearing = Hearing.of(config, records, self.cache, len(folds))
        self._inputs = functools.lru_cache(maxsize=1)(self._open_inputs)
        self._augmentation = (
            Augmentation(config, records, self.cache) if config.augment.copies else None
        )

    @functools.cached_property
    def model(self) -> EmotionModel:
        return self.starts.of(self.first).system.blueprint.module()

    @functools.cached_property
    def task(self) -> Task:
        return TASKS[self.config.task](self.model, self.config.train)

    @functools.cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model, self.config.train.micro_batch_size)

    @functools.cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self.task, self.config.train, self.config.seed)

    def check(self, fold: Fold | None) -> None:
        self.starts.origins.of(fold)
        self.front_ends.of(fold)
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
        known = self.run.description()["identity"] if (self.run.folder / RUN_FILE).exists() else {}
        # A job on another fold may find that the runs which it builds on lack fold 1.
        identity |= {name: fact for name, fact in known.items() if name.endswith("digest")}
        if self._can_start(first := self.folds[0]):
            identity |= self.starts.of(first).identity() | self.front_ends.identity(first)
        del identity["text"]["vectors"]
        if self.config.video.encoder:
            identity["the faces' fingerprint"] = self.selection.records.reels["faces"].fingerprint
        if self.hearing.stages:
            self.hearing.stages.describe(resolved, identity)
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
        weights = np.ones(len(self.selection.targets), np.float32)
        weights[examples] = self._weights(self.selection.targets[examples])
        start, source = self.beginning(fold, examples, weights)
        if fold is None or validation is None:
            return self._trainer.fit(start, source, folder, None, steps)
        truth = self.selection.targets[validation]

        def sources(trained: Variables) -> Float[np.ndarray, "examples sources labels"]:
            scores = self.scores(fold, "validation", trained)
            return scores.reshape(len(truth), -1, len(self.selection.labels))

        fit = self._trainer.fit(
            start, source, folder, lambda x: self._judged(sources(x)[:, 0], truth), steps
        )
        variables = calibrated(
            fit.variables, lambda x: sources(replicate(x)), truth, self._weights(truth)
        )
        return dataclasses.replace(fit, variables=variables)

    def beginning(
        self, fold: Fold | None, examples: Examples, weights: np.ndarray
    ) -> tuple[Variables, Source]:
        """A fit's first variables, and its batches."""
        config, start, clean = self.config, self.starts.of(fold).system, self._inputs(fold)
        copies = self._augmentation.copies(start, examples) if self._augmentation else ()
        clips = interleaved([clean.clips, *copies])
        lengths = np.minimum(clips.lengths, self._crop_steps(start))
        sizes = bucket_sizes(lengths[clips.of(self.selection.examples)], config.data.buckets)
        order = TrainingOrder(clips, examples, sizes, config.train.batch_size, config.seed)
        inputs, labels = dataclasses.replace(clean, clips=clips), self.selection.targets
        return start.trained, functools.partial(
            inputs.batches, order, labels=labels, weights=weights
        )

    def scores(self, fold: Fold, part: str, trained: Variables) -> Columns:
        return self.scorer(trained, self._inputs(fold), getattr(fold, part))

    def score(self, fold: Fold, trained: Variables) -> Columns:
        if self.config.hearing.quality:
            targets = self.hearing.targets(fold.number, fold.test)
            with atomic(self.run.folder / fold_name(fold.number) / QUALITY_FILE) as partial:
                np.save(partial, quality(self.enhanced(fold, trained), targets))
        return self.scores(fold, "test", replicate(trained))

    def front_end(self, fold: Fold | None, trained: Variables) -> FrontEnd:
        return self.front_ends.of(fold)[0]

    def enhanced(self, fold: Fold, trained: Variables) -> Clips:
        """The system's best guess at each test mixture's talker."""
        return self.hearing.sounds(self.front_end(fold, trained), fold.number, "test", fold.test)

    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        start, heard = self.starts.of(fold), self.front_ends.of(fold)[1]
        folder = self.run.folder / (fold_name(fold.number) if fold else FINAL)
        keep_front_end(folder, self.front_end(fold, trained), self.heard_by_front_end(fold, heard))
        system = start.system
        model = StoredModel(
            to_plain(system.blueprint), system.frozen, trained, system.frozen_digest
        )
        copied = self._augmentation.heard if self._augmentation else {}
        return model, joined(joined(start.heard, heard), copied)

    def heard_by_front_end(self, fold: Fold | None, before: Heard) -> Heard:
        return before

    def report(self, scored: Sequence[Scored], missing: Sequence[str]) -> dict[str, Any]:
        notes, folder = self.front_ends.notes() | self.hearing.notes(), self.run.folder
        if self.config.hearing.quality:
            files = [folder / fold_name(int(part.fold)) / QUALITY_FILE for part in scored]
            notes["quality"] = mean_quality(files)
        return write_results(
            folder, self.selection, scored, missing, self.config.modalities, **notes
        )

    def _open_inputs(self, fold: Fold | None) -> Inputs:
        system, front_end = self.starts.of(fold).system, self.front_ends.of(fold)[0]
        parts = fold.parts() if fold else {"train": self.selection.examples}
        audio = functools.partial(
            self.hearing.features, system, front_end, fold.number if fold else None, parts
        )
        return Inputs.of(system, self.selection, self.cache, audio)

    def _can_start(self, fold: Fold) -> bool:
        try:
            self.starts.origins.of(fold)
            self.front_ends.of(fold)
        except InputError:
            return False
        return True

    def _crop_steps(self, system: System) -> int:
        """`data.crop_seconds` in the steps of whatever the frozen stage yields."""
        if system.blueprint.encoder is None:
            return MOST_TOKENS
        waveform = np.zeros((1, int(self.config.data.crop_seconds * SAMPLE_RATE) or 1), np.float32)
        stage = functools.partial(self.model.apply, method="frozen_stage")
        return jax.eval_shape(stage, system.frozen, waveform, np.ones(1, np.int32))[0].shape[1]

    def _weights(self, truth: np.ndarray) -> Float[np.ndarray, " examples"]:
        return balanced_weights(truth, _BALANCE[self.config.train.class_weights])

    def _judged(self, scores: Columns, truth: np.ndarray) -> dict[str, float]:
        losses = -np.log(np.maximum(scores[np.arange(len(truth)), truth], 1e-12))
        loss = np.average(losses, weights=self._weights(truth))
        return {"loss": float(loss), **accuracy_scores(truth, scores.argmax(1))}
