"""Trains a recogniser on fresh mixtures, and tests it on the fixed ones that all systems meet."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.batch import Batch
from serjax.experiments.front_ends import with_variables
from serjax.experiments.heard import Heard, having_heard
from serjax.experiments.inputs import Inputs
from serjax.experiments.recognition import Columns, RecognitionJob, Source
from serjax.experiments.splits import Examples, Fold
from serjax.experiments.stages import fresh_scenes
from serjax.inference.front_end import FrontEnd
from serjax.models.denoiser import Denoiser
from serjax.preparation.cache import Entry, cached_sounds, map_clips
from serjax.records.clips import Clips
from serjax.records.pipeline import read_ahead
from serjax.runs.models import StoredModel
from serjax.systems.recognition import Variables, digest
from serjax.training.tasks.emotion import EmotionTask
from serjax.training.tasks.in_room import InRoomTask, front_end_of, recognizer_of


class InRoomJob(RecognitionJob):
    @functools.cached_property
    def task(self) -> InRoomTask:
        config, enhancer = self.config, self.front_ends.of(self.first)[0].model
        hearing = config.hearing
        denoiser = Denoiser(hearing.denoiser_units) if hearing.denoising else None
        front_end = enhancer.blueprint.module() if enhancer else None
        emotion = EmotionTask(self.model, config.train)
        return InRoomTask(emotion, config.mixing, front_end, denoiser, hearing.denoising)

    def beginning(
        self, fold: Fold | None, examples: Examples, weights: np.ndarray
    ) -> tuple[Variables, Source]:
        system, enhancer = self.starts.of(fold).system, self.front_ends.of(fold)[0].model
        stages: Any = self.hearing.stages
        lips, single = bool(enhancer and enhancer.reads_lips), not enhancer or enhancer.single
        stage = stages.of(fold and fold.number, "train", examples, lips, single)
        order, scenes = fresh_scenes(stage, examples, self.config)
        inputs = Inputs.of(system, self.selection, self.cache, lambda: stage.clips)

        def read(step: int) -> Batch:
            batch = inputs.read(order(step), self.selection.targets, weights)
            return batch._replace(inputs=batch.inputs[:, :0], scenes=scenes(step))

        weights_of = system.trained, system.frozen_encoder, enhancer.variables if enhancer else {}
        start = self.task.extended(*weights_of, self._tunes_front_end, self.config.seed)
        return start, functools.partial(read_ahead, read)

    def scores(self, fold: Fold, part: str, trained: Variables) -> Columns:
        system, examples = self.starts.of(fold).system, getattr(fold, part)
        with tempfile.TemporaryDirectory(prefix=".scoring-", dir=self.run.folder) as scratch:
            # A front-end that is still learning never gives the same sound twice.
            passing = self._tunes_front_end and part != "test"
            hearing = (
                dataclasses.replace(self.hearing, cache=Path(scratch)) if passing else self.hearing
            )
            heard = system, self.front_end(fold, trained), fold.number, {part: examples}
            inputs = Inputs.of(system, self.selection, self.cache, lambda: hearing.features(*heard))
            return self.scorer(recognizer_of(trained), inputs, examples)

    def front_end(self, fold: Fold | None, trained: Variables) -> FrontEnd:
        given = self.front_ends.of(fold)[0]
        if not self._tunes_front_end:
            return given
        return with_variables(given, jax.device_get(front_end_of(trained)))

    def enhanced(self, fold: Fold, trained: Variables) -> Clips:
        heard = super().enhanced(fold, trained)
        if self.task.denoiser is None:
            return heard

        def sounds() -> Iterator[Entry]:
            rows = np.arange(len(heard.owners))
            for clips, waveforms in map_clips(self.task.denoised, trained, heard, rows):
                yield from (
                    (x, y[: heard.lengths[x]]) for x, y in zip(clips, waveforms, strict=False)
                )

        settings = [heard.files[0].parent.name, digest(trained)]
        records = self.selection.records
        return cached_sounds(records, fold.test, self.cache, settings, heard.owners, sounds())

    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        model, heard = super().stored(fold, trained)
        return model._replace(trained=recognizer_of(trained)), heard

    def heard_by_front_end(self, fold: Fold | None, before: Heard) -> Heard:
        if not self._tunes_front_end:
            return before
        examples = fold.heard if fold else self.selection.examples
        return having_heard(self.selection.records, examples, before)

    @property
    def _tunes_front_end(self) -> bool:
        return self.config.train.frontend_learning_rate > 0
