"""Randomness that belongs to the example, not to its place on a device.

Every device gets the same `dropout` key, and each example folds in its row in the global batch.
So the number of devices and of accumulated micro-batches changes no draw.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.models.basics import valid_steps

# Each example's row in the global batch, when training. None turns all randomness off.
Rows = Int[Array, " batch"] | None


def example_keys(key: PRNGKeyArray, rows: Int[Array, " batch"]) -> PRNGKeyArray:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, rows)


class Dropout(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], rows: Rows) -> Float[Array, "batch ..."]:
        if rows is None or self.rate == 0:
            return x
        size = math.prod(x.shape[1:])
        keys = example_keys(self.make_rng("dropout"), rows)
        # Hashing is the whole cost of dropout, so each 32-bit hash decides two values.
        words = jax.vmap(lambda key: jax.random.bits(key, (-(-size // 2),)))(keys)
        draws = jnp.concatenate([words >> 16, words & 0xFFFF], axis=1)[:, :size]
        kept = draws.reshape(x.shape) >= round(self.rate * 2**16)
        return jnp.where(kept, x / (1 - self.rate), 0)


class TimeMask(nn.Module):
    """Hides about `share` of each clip behind a learned vector, in spans of `span` frames."""

    share: float
    span: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch time width"], lengths: Int[Array, " batch"], rows: Rows
    ) -> Float[Array, "batch time width"]:
        embedding = self.param("embedding", nn.initializers.uniform(1), x.shape[-1:])
        if rows is None or self.share == 0:
            return x
        time, keys = x.shape[1], example_keys(self.make_rng("dropout"), rows)
        draws = jax.vmap(lambda key: jax.random.uniform(key, (time,)))(keys)
        # A span must fit, so a clip that is shorter than one stays whole.
        starts = (draws < self.share / self.span) & valid_steps(lengths - self.span + 1, time)
        begun = jnp.cumsum(starts, axis=1)
        ended = jnp.pad(begun, ((0, 0), (self.span, 0)))[:, :time]
        self.sow("intermediates", "hidden", begun > ended)
        return jnp.where((begun > ended)[..., None], embedding.astype(x.dtype), x)
