"""Makes one corpus sound like many, so that an enhancer learns neither its voices nor its tone."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.core.audio import SAMPLE_RATE

Sounds = Float[Array, "source sample"]

_KNOT_HERTZ = np.array([60, 200, 500, 1200, 2500, 4500, 8000])
_NARROW_SHARE, _NARROW_HERTZ = 0.08, (3400, 7500)  # telephones and codecs cut the top off
_SINC_TAPS = range(-3, 5)


def vary(
    sounds: Sounds, length: Int[Array, ""], key: PRNGKeyArray, speed: float, timbre: float
) -> tuple[Sounds, Int[Array, ""]]:
    """Each sound up to `speed` times faster or slower, and coloured by about `timbre` decibels.

    Also the new length of the first. The others are loops.
    """
    speed_key, timbre_key = jax.random.split(key)
    if speed != 1:
        rates = speed ** jax.random.uniform(speed_key, (len(sounds), 1), minval=-1)
        sounds = _resampled(sounds, rates)
        length = jnp.minimum(length / rates[0, 0], sounds.shape[1] / jnp.maximum(rates[0, 0], 1))
    if timbre:
        sounds = _coloured(sounds, timbre_key, timbre)
    return sounds, length.astype(jnp.int32)


def _resampled(sounds: Sounds, rates: Float[Array, "source 1"]) -> Sounds:
    places = jnp.arange(sounds.shape[1]) * rates
    whole = places.astype(jnp.int32)

    def tap(offset: int) -> Sounds:
        distance = whole + offset - places
        nearby = jnp.take_along_axis(sounds, (whole + offset) % sounds.shape[1], axis=1)
        return nearby * jnp.sinc(distance) * jnp.sinc(distance / _SINC_TAPS[-1])

    return jnp.asarray(sum(map(tap, _SINC_TAPS)))


def _coloured(sounds: Sounds, key: PRNGKeyArray, decibels: float) -> Sounds:
    bump_key, tilt_key, narrow_key, edge_key = jax.random.split(key, 4)
    hertz = np.fft.rfftfreq(sounds.shape[1], 1 / SAMPLE_RATE)
    bumps = jax.random.uniform(bump_key, (len(sounds), len(_KNOT_HERTZ)), minval=-1)
    tilts = jax.random.uniform(tilt_key, (len(sounds), 1), minval=-1)
    knots = decibels * (bumps + 1.5 * tilts * np.linspace(-1, 1, len(_KNOT_HERTZ)))
    shapes = np.stack([np.interp(hertz, _KNOT_HERTZ, row) for row in np.eye(len(_KNOT_HERTZ))])
    edge = jax.random.uniform(edge_key, (), jnp.float32, *_NARROW_HERTZ)
    edge = jnp.where(jax.random.uniform(narrow_key) < _NARROW_SHARE, edge, SAMPLE_RATE)
    gains = 10 ** ((knots[..., None] * shapes).sum(1) / 20) * jax.nn.sigmoid((edge - hertz) / 40)
    return jnp.fft.irfft(jnp.fft.rfft(sounds) * gains, sounds.shape[1])
