"""Adapts an encoder to the records' audio by masked prediction. It reads no label."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import to_plain
from serjax.core.errors import InputError
from serjax.experiments.config import PretrainingConfig
from serjax.experiments.heard import Heard
from serjax.experiments.job import Job
from serjax.experiments.pretraining_results import COLUMNS, means, write_pretraining_results
from serjax.experiments.scoring import scoring_plans
from serjax.experiments.splits import Examples, Fold, Scored, make_folds, select_all
from serjax.experiments.starts import Origins, load_earlier
from serjax.models.units import CODEBOOK
from serjax.parallel.devices import parallel_rows, replicate
from serjax.preparation.units import cached_frames, feature_width, fit_codebook
from serjax.records.clips import Clips
from serjax.records.index import open_records
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.records.pipeline import batches
from serjax.runs.folder import Run
from serjax.runs.models import StoredModel
from serjax.systems.adaptation import AdaptationBlueprint
from serjax.systems.recognition import digest
from serjax.training.loop import Fit, Trainer
from serjax.training.step import Variables
from serjax.training.tasks.pretraining import PretrainingTask

_TEST_SEED = 0  # not the config's, so that all runs are tested on the same hidden frames


class PretrainingJob(Job):
    """The convolutional front stays frozen. Each fit clusters its own speakers' frames."""

    def __init__(self, config: PretrainingConfig, run: Run) -> None:
        selection = select_all(open_records(Path(config.data.records).expanduser()))
        if selection.records.channels > 1:
            raise InputError(f"{selection.records.folder}: is an array's; this needs one channel")
        super().__init__(config, run, selection, make_folds(selection, config.data))
        self.config, self._origins = config, Origins(config.init, selection)
        load = functools.partial(load_earlier, encoder=config.encoder, depth=config.model.depth)
        self._load = functools.lru_cache(maxsize=1)(load)
        architecture: Any = self._start(self.folds[0]).architecture
        self._blueprint = AdaptationBlueprint(architecture, config.model, config.units)
        module = self._blueprint.module()
        if (config.units.layer or 0) > (layers := module.encoder.config.layers):
            raise InputError(f"units.layer={config.units.layer}: the encoder keeps {layers} layers")
        self._crop = module.encoder.config.front.frames(int(config.data.crop_seconds * SAMPLE_RATE))
        self._trainer = Trainer(PretrainingTask(module), config.train, config.seed)
        test = PretrainingTask(self._blueprint.module(dropout=0, attention_dropout=0, layer_drop=0))
        key = jax.random.key(_TEST_SEED)
        self._sums = parallel_rows(lambda trained, rows: test.sums(trained, rows[0], rows[1], key))

    def check(self, fold: Fold | None) -> None:
        self._origins.of(fold)

    def describe(self, resolved: dict[str, Any], identity: dict[str, Any]) -> None:
        identity["the encoder's digest"] = digest(self._start(self.folds[0]).encoder)

    def fit(
        self,
        fold: Fold | None,
        examples: Examples,
        folder: Path,
        validation: Examples | None = None,
        steps: int | None = None,
    ) -> Fit:
        config, clips, blueprint = self.config, self._frames(fold), self._blueprint
        sizes = bucket_sizes(np.minimum(clips.lengths, self._crop), config.data.buckets)
        order = TrainingOrder(clips, examples, sizes, config.train.batch_size, config.seed)
        above = {name: tree for name, tree in self._start(fold).encoder.items() if name != "front"}
        width = feature_width(blueprint)
        start = {
            "params": blueprint.initialise(above, config.seed),
            CODEBOOK: fit_codebook(clips, examples, width, config.units.count, config.seed),
        }
        validate = (
            None if validation is None else functools.partial(self._validate, clips, validation)
        )
        source = functools.partial(batches, clips, order)
        return self._trainer.fit(start, source, folder, validate, steps)

    def score(self, fold: Fold, trained: Variables) -> np.ndarray:
        return self._score(self._frames(fold), fold.test, replicate(trained))

    def stored(self, fold: Fold | None, trained: Variables) -> tuple[StoredModel, Heard]:
        start = self._start(fold)
        frozen = {"params": {"encoder": {"front": start.encoder["front"]}}}
        return StoredModel(to_plain(self._blueprint), frozen, trained, digest(frozen)), start.heard

    def report(self, scored: Sequence[Scored], missing: Sequence[str]) -> dict[str, Any]:
        return write_pretraining_results(self.run.folder, self.selection, scored, missing)

    def _start(self, fold: Fold | None) -> Any:
        return self._load(self._origins.of(fold))

    def _frames(self, fold: Fold | None) -> Clips:
        records, examples = self.selection.records, self.selection.examples
        return cached_frames(
            self._blueprint, self._start(fold).encoder, records, examples, self.cache
        )

    def _validate(self, clips: Clips, examples: Examples, trained: Variables) -> dict[str, float]:
        return means(self._score(clips, examples, trained))

    def _score(
        self, clips: Clips, examples: Examples, trained: Variables
    ) -> Float[np.ndarray, "examples columns"]:
        plans = scoring_plans(clips, examples, self.config.train.micro_batch_size)
        table = np.zeros((len(self.selection.records), len(COLUMNS)))
        source = batches(clips, plans.__getitem__, range(len(plans)))
        for plan, batch in zip(plans, source, strict=True):
            sums = self._sums(trained, (batch, np.resize(plan.clips, plan.rows)))
            rows = np.transpose([sums[name] for name in COLUMNS])[: len(plan.clips)]
            np.add.at(table, clips.owners[plan.clips], rows)
        return table[examples]
