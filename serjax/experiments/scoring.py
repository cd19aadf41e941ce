"""Scores whole examples on all devices."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from serjax.core.batch import Batch
from serjax.core.pieces import join_pieces
from serjax.experiments.inputs import Inputs
from serjax.experiments.splits import Examples
from serjax.models.emotion import EmotionModel
from serjax.parallel.devices import parallel_rows
from serjax.records.clips import Clips
from serjax.records.order import Plan, bucket_sizes, whole_clip_plans
from serjax.systems.recognition import Variables

_BUCKETS = 4


def scoring_plans(
    clips: Clips, examples: Examples, batch_size: int, buckets: int = _BUCKETS
) -> Sequence[Plan]:
    budget = batch_size * max(int(np.median(clips.lengths)), 1)
    sizes = bucket_sizes(clips.lengths, buckets)
    return whole_clip_plans(clips.lengths, clips.of(examples), sizes, budget)


class Scorer:
    """Compiles a model's trained part once, for any variables."""

    def __init__(self, model: EmotionModel, batch_size: int) -> None:
        def probabilities(trained: Variables, batch: Batch) -> jax.Array:
            inputs = batch.values(), batch.lengths, batch.sentences
            verdict: Any = model.apply(trained, *inputs, faces=batch.faces, method="classify")
            sources = verdict.probabilities()[:, : None if model.fusion else 1]
            return sources.reshape(len(sources), -1)

        self._probabilities = parallel_rows(probabilities)
        self._batch_size = batch_size

    def __call__(
        self, trained: Variables, inputs: Inputs, examples: Examples
    ) -> Float[np.ndarray, "examples columns"]:
        """Each label's probability. If there are several modalities, each one's own follow."""
        clips = inputs.clips
        plans = scoring_plans(clips, examples, self._batch_size)
        source = inputs.batches(plans.__getitem__, range(len(plans)))
        scores = [
            self._probabilities(trained, batch)[: len(plan.clips)]
            for plan, batch in zip(plans, source, strict=True)
        ]
        order = np.argsort(np.concatenate([plan.clips for plan in plans]))
        return join_pieces(np.concatenate(scores)[order], clips.owners[clips.of(examples)])
