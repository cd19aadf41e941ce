"""How loud each time-frequency point is, in terms that do not depend on the recording's gain."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Complex, Float

Points = Float[Array, "*batch frequency time"]
Flags = Bool[Array, "*batch frequency time"]

_SILENT_POWER = 1e-12  # of the bin's loudest value


def relative_power(
    spectrum: Complex[Array, "*batch frequency channel time"], valid: Flags
) -> Points:
    """The channels' power over its mean in the bin. Padding and digital silence give zero."""
    spectrum = jnp.where(valid[..., None, :], jax.lax.stop_gradient(spectrum), 0)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=-2)
    power = jnp.where(power > _SILENT_POWER * power.max(axis=-1, keepdims=True), power, 0)
    mean = _mean(power, power > 0)
    return power / jnp.where(mean > 0, mean, 1)


def loudness(power: Points) -> Points:
    """Near 1 where a point stands out in its bin, and near 0 in the pauses."""
    sounding = power > 0
    scores = standard_scores(jnp.log(jnp.where(sounding, power, 1)), sounding)
    return jax.nn.sigmoid(2 * scores) * sounding


def standard_scores(values: Points, counted: Flags) -> Points:
    """Zero mean and unit variance over each bin's counted frames."""
    centred = values - _mean(values, counted)
    return centred * jax.lax.rsqrt(_mean(centred**2, counted) + 1e-8)


def _mean(values: Points, counted: Flags) -> Points:
    total = jnp.where(counted, values, 0).sum(axis=-1, keepdims=True)
    return total / jnp.maximum(counted.sum(axis=-1, keepdims=True), 1)
