"""How loud each time-frequency point is, in terms that do not depend on the recording's gain."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Float

from serjax.dsp.bins import as_spectrum, valid_frames

Spectrum = Complex[Array, "*batch frequency channel time"]
Points = Float[Array, "*batch frequency time"]
Flags = Bool[Array, "*batch frequency time"]

# Weighing a point by this power of its level keeps a few loud frames from ruling a covariance.
COMPRESSION = -0.3
_SILENT_POWER = 1e-12  # of the bin's loudest value


@jax.jit
def speech_mask(spectrum: ArrayLike, lengths: ArrayLike | None = None) -> Points:
    """The frames that stand out from the background, whoever speaks in them."""
    spectrum = as_spectrum(spectrum)
    power = _power(spectrum, valid_frames(spectrum, lengths))
    # Summing magnitudes keeps the few strongest bins from deciding alone.
    return loudness(jnp.sqrt(power).sum(axis=-2, keepdims=True)) * (power > 0)


def relative_power(spectrum: Spectrum, valid: Flags) -> Points:
    """The channels' power over its mean in the bin. Padding and digital silence give zero."""
    power = _power(spectrum, valid)
    mean = _mean(power, power > 0)
    return power / jnp.where(mean > 0, mean, 1)


def loudness(power: Points) -> Points:
    """Near 1 where a point stands out in its bin, and near 0 in the pauses."""
    sounding = power > 0
    levels = jnp.log(jnp.where(sounding, power, 1))
    centred = levels - _mean(levels, sounding)
    scores = centred * jax.lax.rsqrt(_mean(centred**2, sounding) + 1e-8)
    return jax.nn.sigmoid(2 * scores) * sounding


def _power(spectrum: Spectrum, valid: Flags) -> Points:
    spectrum = jnp.where(valid[..., None, :], jax.lax.stop_gradient(spectrum), 0)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=-2)
    return jnp.where(power > _SILENT_POWER * power.max(axis=-1, keepdims=True), power, 0)


def _mean(values: Points, counted: Flags) -> Points:
    total = jnp.where(counted, values, 0).sum(axis=-1, keepdims=True)
    return total / jnp.maximum(counted.sum(axis=-1, keepdims=True), 1)
