"""Trains an enhancer on mixtures of the records' speech."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import to_plain
from serjax.core.errors import InputError, look_up
from serjax.core.scenes import Scenes
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.enhancement_results import write_enhancement_results
from serjax.experiments.enhancement_scoring import MixtureScorer
from serjax.experiments.heard import Heard
from serjax.experiments.job import Job
from serjax.experiments.splits import Examples, Fold, Scored, make_folds, select_all
from serjax.experiments.stages import enhancer_stages
from serjax.parallel.devices import replicate
from serjax.records.index import open_records
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.records.pipeline import read_ahead
from serjax.rooms.bank import bank_array
from serjax.runs.folder import Run
from serjax.runs.models import StoredModel
from serjax.systems.enhancers import ENHANCERS, EnhancerBlueprint
from serjax.training.loop import Fit, Trainer
from serjax.training.step import Variables
from serjax.training.tasks.enhancement import EnhancementTask

_MOST_VALIDATION_CLIPS = 192


class EnhancementJob(Job):
    def __init__(self, config: EnhancementConfig, run: Run) -> None:
        kind = look_up(ENHANCERS, config.enhancer, "enhancer")
        array = bank_array(config.rooms)
        if not kind.any_array and (array is None or config.mixing.unguided):
            raise InputError(
                f"enhancer={config.enhancer} is tied to one array and needs a direction: "
                "name rooms.array, and leave mixing.unguided at 0"
            )
        selection = select_all(open_records(Path(config.data.records).expanduser()))
        super().__init__(config, run, selection, make_folds(selection, config.data))
        self.config = config
        if config.reads_lips:
            selection.require_crops("lips")
        self.stages = enhancer_stages(config, selection.records, self.cache, len(self.folds))
        self.stages.check()
        tied = None if kind.any_array or array is None else array.tolist()
        settings = to_plain(getattr(config, config.enhancer))
        self._blueprint = EnhancerBlueprint(config.enhancer, settings, tied)
        jax.eval_shape(self._blueprint.initialise, 0)  # settings may not suit the array
        task = EnhancementTask(self._blueprint.module(), config.mixing, config.loss)
        self._trainer = Trainer(task, config.train, config.seed)
        self._scorer = MixtureScorer(task, config.train.micro_batch_size, config.data.buckets)

    def check(self, fold: Fold | None) -> None:
        """All folds have the same needs, which `Stages.check` has seen to."""

    def describe(self, resolved: dict[str, Any], identity: dict[str, Any]) -> None:
        self.stages.describe(resolved, identity)
        if self.config.reads_lips:
            identity["the lips' fingerprint"] = self.selection.records.reels["lips"].fingerprint

    def fit(
        self,
        fold: Fold | None,
        examples: Examples,
        folder: Path,
        validation: Examples | None = None,
        steps: int | None = None,
    ) -> Fit:
        config, number = self.config, fold.number if fold else None
        stage = self.stages.of(number, "train", examples)
        lengths = np.minimum(
            stage.clips.lengths, round(config.data.crop_seconds * SAMPLE_RATE) or 1
        )
        sizes = bucket_sizes(lengths, config.data.buckets)
        order = TrainingOrder(stage.clips, examples, sizes, config.train.batch_size, config.seed)

        def read(step: int) -> Scenes:
            plan = order(step)
            return stage.read(plan, [(config.seed, step, row) for row in range(len(plan.clips))])

        validate = None
        if validation is not None:
            some = validation[:: -(-len(validation) // _MOST_VALIDATION_CLIPS)]
            heard = self.stages.of(number, "validation", validation)
            validate = functools.partial(self._scorer.validate, stage=heard, examples=some)
        start = jax.jit(self._blueprint.initialise)(config.seed)
        return self._trainer.fit(
            start, functools.partial(read_ahead, read), folder, validate, steps
        )

    def score(self, fold: Fold, trained: Variables) -> np.ndarray:
        stage = self.stages.of(fold.number, "test", fold.test)
        return self._scorer.test(replicate(trained), stage, fold.test)

    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        return StoredModel(to_plain(self._blueprint), {}, trained), {}

    def report(self, scored: Sequence[Scored], missing: Sequence[str]) -> dict[str, Any]:
        return write_enhancement_results(self.run.folder, self.selection, scored, missing)
