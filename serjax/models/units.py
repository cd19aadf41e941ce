"""HuBERT's masked prediction of hidden units (Hsu et al., 2021, equation 3)."""

import dataclasses
from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array, Float, Int

from serjax.core.config import Count, Positive, Section
from serjax.models.encoder import Encoder
from serjax.models.noise import Rows

CODEBOOK = "codebook"  # the collection that k-means sets


@dataclasses.dataclass(frozen=True)
class UnitsConfig(Section):
    count: Annotated[int, pydantic.Field(ge=2, le=10_000)] = 100
    layer: Annotated[int, pydantic.Field(ge=0)] | None = None  # None clusters MFCCs
    width: Count = 256
    temperature: Positive = 0.1


class UnitHead(nn.Module):
    config: UnitsConfig

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"]) -> Float[Array, "batch time unit"]:
        shape = self.config.count, self.config.width
        units = self.param("embeddings", nn.initializers.normal(1), shape)
        projected = nn.Dense(self.config.width)(x.astype(jnp.float32))
        return _unit_length(projected) @ _unit_length(units).T / self.config.temperature


class UnitPredictor(nn.Module):
    encoder: Encoder
    head: UnitHead

    def __call__(
        self, frames: Float[Array, "batch time front"], lengths: Int[Array, " batch"], rows: Rows
    ) -> Float[Array, "batch time unit"]:
        """From the convolutional front's output. With `rows`, the encoder hides spans of it."""
        return self.head(self.encoder.contextualise(frames, lengths, rows).last_hidden_state)


def nearest_units(
    features: Float[Array, "batch time width"], centres: Float[Array, "unit width"]
) -> Int[Array, "batch time"]:
    products = jnp.matmul(features, centres.T, precision="highest")
    return (2 * products - jnp.square(centres).sum(axis=1)).argmax(axis=-1)


def _unit_length(x: Float[Array, "... width"]) -> Float[Array, "... width"]:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True) + 1e-12)
