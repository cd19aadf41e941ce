"""The task of naming a clip's emotion."""

import dataclasses

import flax.linen as nn
import jax
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.core.batch import Batch
from serjax.parallel.devices import global_sum
from serjax.training.config import TrainConfig
from serjax.training.step import Variables


@dataclasses.dataclass(frozen=True)
class EmotionTask:
    model: nn.Module  # an `EmotionModel`
    config: TrainConfig

    def measure(
        self, variables: Variables, batch: Batch, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[dict[str, Float[Array, " batch"]], Variables]:
        logits, changed = self.model.apply(
            variables,
            batch.values(),
            batch.lengths,
            rows,
            global_sum,
            method="classify",
            rngs={"dropout": key},
            mutable="statistics",
        )
        targets = jax.nn.one_hot(batch.labels, logits.shape[-1])
        loss = optax.softmax_cross_entropy(
            logits, optax.smooth_labels(targets, self.config.label_smoothing)
        )
        return {"loss": loss, "accuracy": logits.argmax(-1) == batch.labels}, dict(changed)
