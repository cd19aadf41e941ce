"""The task of naming a clip's emotion."""

import dataclasses

import jax
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.core.batch import Batch
from serjax.models.emotion import EmotionModel, Verdict
from serjax.parallel.devices import global_sum
from serjax.training.config import TrainConfig
from serjax.training.step import Variables

_MARGIN = 8  # of the right logit; the softmax of a usual fit is then about as sure as it should be


@dataclasses.dataclass(frozen=True)
class EmotionTask:
    model: EmotionModel
    config: TrainConfig

    def measure(
        self, variables: Variables, batch: Batch, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[dict[str, Float[Array, " batch"]], Variables]:
        verdict, changed = self.model.apply(
            variables,
            batch.values(),
            batch.lengths,
            batch.sentences,
            rows,
            global_sum,
            batch.faces,
            method="classify",
            rngs={"dropout": key},
            mutable="statistics",
        )
        return self.judge(verdict, batch), dict(changed)

    def judge(self, verdict: Verdict, batch: Batch) -> dict[str, Float[Array, " batch"]]:
        one_hot = jax.nn.one_hot(batch.labels, verdict.logits.shape[-1])
        targets = optax.smooth_labels(one_hot, self.config.label_smoothing)
        loss = self._loss(verdict.logits, targets)
        if fusion := self.model.fusion:
            # Each modality learns by itself, so that it can stand alone.
            own = self._loss(verdict.parts, targets[:, None])
            loss = loss * fusion.config.is_early + (own * verdict.present).sum(axis=1)
        return {"loss": loss, "accuracy": verdict.logits.argmax(-1) == batch.labels}

    def _loss(self, logits: Float[Array, "... label"], targets: Float[Array, "... label"]) -> Array:
        if self.config.loss == "cross_entropy":
            return optax.softmax_cross_entropy(logits, targets)
        centred = targets - targets.mean(axis=-1, keepdims=True)
        return optax.squared_error(logits / _MARGIN - centred).sum(axis=-1)
