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
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.enhancement_results import write_enhancement_results
from serjax.experiments.enhancement_scoring import MixtureScorer
from serjax.experiments.heard import Heard, read_heard
from serjax.experiments.job import Job
from serjax.experiments.splits import Examples, Fold, Scored, make_folds, select_all
from serjax.experiments.stages import enhancer_stages, fresh_scenes
from serjax.experiments.starts import Origins
from serjax.inference.loading import load_enhancer
from serjax.models.cmgan import Cmgan
from serjax.parallel.devices import replicate
from serjax.records.index import open_records
from serjax.records.pipeline import read_ahead
from serjax.rooms.bank import bank_array
from serjax.runs.folder import Run
from serjax.runs.models import StoredModel
from serjax.systems.enhancers import ENHANCERS, EnhancerBlueprint
from serjax.training.loop import Fit, Trainer
from serjax.training.step import Variables
from serjax.training.tasks.cmgan import CRITIC, CmganTask, PesqHook
from serjax.training.tasks.enhancement import EnhancementTask

_MOST_VALIDATION_CLIPS = 192


def enhancer_task(
    blueprint: EnhancerBlueprint, config: EnhancementConfig
) -> EnhancementTask | CmganTask:
    model = blueprint.module()
    if isinstance(model, Cmgan):
        return CmganTask(model, config.mixing)
    return EnhancementTask(model, config.mixing, config.loss)


class EnhancementJob(Job):
    def __init__(self, config: EnhancementConfig, run: Run) -> None:
        kind = look_up(ENHANCERS, config.enhancer, "enhancer")
        array = bank_array(config.rooms)
        is_tied = not (kind.any_array or kind.single)
        if is_tied and (array is None or config.mixing.unguided):
            raise InputError(
                f"enhancer={config.enhancer} is tied to one array and needs a direction: "
                "name rooms.array, and leave mixing.unguided at 0"
            )
        selection = select_all(open_records(Path(config.data.records).expanduser()))
        super().__init__(config, run, selection, make_folds(selection, config.data))
        self.config = config
        if config.reads_lips:
            selection.require_crops("lips")
        self.stages, self._stage = enhancer_stages(
            config, selection.records, self.cache, len(self.folds)
        )
        self.stages.check()
        tied = array.tolist() if is_tied and array is not None else None
        settings = to_plain(getattr(config, config.enhancer))
        self._blueprint = EnhancerBlueprint(config.enhancer, settings, tied)
        jax.eval_shape(self._blueprint.initialise, 0)  # settings may not suit the array
        self._task, self._origins = (
            enhancer_task(self._blueprint, config),
            Origins(config.init, selection),
        )
        hook, crop = None, round(config.data.crop_seconds * SAMPLE_RATE) or 1
        if isinstance(self._task, CmganTask) and config.cmgan.critic_loss:
            hook = PesqHook(config.train.batch_size, crop)
        self._trainer = Trainer(self._task, config.train, config.seed, hook)
        self._scorer = MixtureScorer(self._task, config.train.micro_batch_size, config.data.buckets)

    def check(self, fold: Fold | None) -> None:
        self._earlier(fold)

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
        read = fresh_scenes(self._stage(number, "train", examples), examples, config)[1]
        validate = None
        if validation is not None:
            some = validation[:: -(-len(validation) // _MOST_VALIDATION_CLIPS)]
            heard = self._stage(number, "validation", validation)
            validate = functools.partial(self._scorer.validate, stage=heard, examples=some)
        start = self._earlier(fold)[0] or jax.jit(self._blueprint.initialise)(config.seed)
        if isinstance(self._task, CmganTask):
            start = jax.jit(self._task.with_critic)(start, config.seed)
        return self._trainer.fit(
            start, functools.partial(read_ahead, read), folder, validate, steps
        )

    def score(self, fold: Fold, trained: Variables) -> np.ndarray:
        stage = self._stage(fold.number, "test", fold.test)
        return self._scorer.test(replicate(trained), stage, fold.test)

    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        kept = trained | {"params": {k: v for k, v in trained["params"].items() if k != CRITIC}}
        return StoredModel(to_plain(self._blueprint), {}, kept), self._earlier(fold)[1]

    def report(self, scored: Sequence[Scored], missing: Sequence[str]) -> dict[str, Any]:
        return write_enhancement_results(self.run.folder, self.selection, scored, missing)

    def _earlier(self, fold: Fold | None) -> tuple[Variables | None, Heard]:
        """What `init` gives the fit."""
        if (model := self._origins.of(fold)) is None:
            return None, {}
        earlier = load_enhancer(model)
        wanted = jax.eval_shape(self._blueprint.initialise, 0)
        if jax.tree.map(np.shape, earlier.variables) != jax.tree.map(np.shape, wanted):
            raise InputError(
                f"{model}: to start from it, set enhancer={earlier.blueprint.enhancer} and its "
                f"sizes: {earlier.blueprint.settings}"
            )
        return earlier.variables, read_heard(model)
