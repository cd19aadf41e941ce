"""Sums over time that outlast a call, for modules that also run on live streams.

They lie in the collection `memory`. Where that is not mutable, the audio at hand is all there is.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from serjax.dsp.adaptive import Sums

MEMORY = "memory"


def remembering[Output](
    module: nn.Module,
    name: str,
    bins: tuple[int, ...],
    function: Callable[[Sums], tuple[Output, Sums]],
) -> Output:
    """Calls one of `serjax.dsp.adaptive`'s functions with the earlier sums, and keeps the new."""
    if not module.is_mutable_collection(MEMORY):
        return function(None)[0]
    output, sums = function(module.get_variable(MEMORY, name, jnp.zeros((*bins, 1, 1))))
    module.put_variable(MEMORY, name, sums)
    return output


def running_sum(module: nn.Module, name: str, new: Float[Array, "..."]) -> Float[Array, "..."]:
    if module.is_mutable_collection(MEMORY):
        new += module.get_variable(MEMORY, name, 0.0)
        module.put_variable(MEMORY, name, new)
    return new


def running_mean(
    module: nn.Module,
    name: str,
    values: Float[Array, "..."],
    counted: Bool[Array, "..."],
    axis: int = -1,
) -> Float[Array, "..."]:
    """The mean of the counted values along the axis of time, which is kept."""
    total = jnp.where(counted, values, 0).sum(axis, jnp.float32, keepdims=True)
    count = counted.sum(axis, jnp.float32, keepdims=True)
    count = running_sum(module, f"{name}_count", count)
    return running_sum(module, f"{name}_total", total) / jnp.where(count > 1e-6, count, 1)
