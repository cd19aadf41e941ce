"""HuBERT's own task: to name the k-means unit of each frame that is hidden."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.core.batch import Batch
from serjax.models.units import CODEBOOK, UnitPredictor, nearest_units
from serjax.training.step import Variables


@dataclasses.dataclass(frozen=True)
class PretrainingTask:
    model: UnitPredictor

    def measure(
        self, variables: Variables, batch: Batch, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[dict[str, Float[Array, " batch"]], Variables]:
        sums = self.sums(variables, batch, rows, key)
        count = jnp.maximum(sums.pop("frames"), 1)
        return {name: total / count for name, total in sums.items()}, {}

    def sums(
        self, variables: Variables, batch: Batch, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> dict[str, Float[Array, " batch"]]:
        """Over each row's hidden frames. A frame is the front's output, then what was clustered."""
        values, codebook = jnp.asarray(batch.values()), variables[CODEBOOK]
        frames, features = jnp.split(values, [values.shape[2] - len(codebook["scales"])], axis=2)
        units = nearest_units(features / codebook["scales"], codebook["centres"])
        result: Any = self.model.apply(
            {"params": variables["params"]},
            frames,
            batch.lengths,
            rows,
            rngs={"dropout": key},
            mutable="intermediates",
        )
        logits, (hidden,) = result[0], result[1]["intermediates"]["encoder"]["time_mask"]["hidden"]
        scores = {
            "frames": 1.0,
            "loss": optax.softmax_cross_entropy_with_integer_labels(logits, units),
            "unit_accuracy": logits.argmax(axis=2) == units,
            "commonest_unit": units == codebook["shares"].argmax(),
        }
        return {name: jnp.sum(hidden * jnp.float32(x), axis=1) for name, x in scores.items()}
