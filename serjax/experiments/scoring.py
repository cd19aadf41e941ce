"""Scores whole examples on all devices."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from serjax.core.batch import Batch
from serjax.core.pieces import join_pieces
from serjax.experiments.splits import Examples
from serjax.models.emotion import EmotionModel
from serjax.parallel.devices import parallel_rows
from serjax.records.clips import Clips
from serjax.records.order import bucket_sizes, whole_clip_plans
from serjax.records.pipeline import batches
from serjax.systems.recognition import Variables

_BUCKETS = 4


class Scorer:
    """Compiles a model's trained part once, for any variables."""

    def __init__(self, model: EmotionModel, batch_size: int) -> None:
        def probabilities(trained: Variables, batch: Batch) -> jax.Array:
            logits: Any = model.apply(trained, batch.values(), batch.lengths, method="classify")
            return jax.nn.softmax(logits)

        self._probabilities = parallel_rows(probabilities)
        self._batch_size = batch_size

    def __call__(
        self, trained: Variables, clips: Clips, examples: Examples
    ) -> Float[np.ndarray, "examples labels"]:
        rows = clips.of(examples)
        budget = self._batch_size * int(np.median(clips.lengths))
        plans = whole_clip_plans(clips.lengths, rows, bucket_sizes(clips.lengths, _BUCKETS), budget)
        source = batches(clips, plans.__getitem__, range(len(plans)))
        scores = [
            self._probabilities(trained, batch)[: len(plan.clips)]
            for plan, batch in zip(plans, source, strict=True)
        ]
        order = np.argsort(np.concatenate([plan.clips for plan in plans]))
        return join_pieces(np.concatenate(scores)[order], clips.owners[rows])
