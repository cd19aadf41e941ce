"""What a mask network sees: the spectral and spatial features of Li et al. (2023).

None depends on the recording's gain, all are zero on padding, and no gradient flows through them:
that of a phase or a logarithm is largest at the faintest points, which matter least.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, Int

from serjax.core.geometry import plane_wave_delays
from serjax.dsp.bins import valid_frames

Spectra = Complex[Array, "batch frequency channel time"]
Pairs = Int[Array, "batch pair 2"]  # a microphone paired with itself is padding
Frames = Int[Array, " batch"]

_FLOOR = 1e-8  # of the channel's mean power
_EPSILON = 1e-5


def log_power(spectrum: Spectra, lengths: Frames) -> Float[Array, "batch frequency channel time"]:
    """log |x|^2, standardised over the frequencies of each frame."""
    power = squared_magnitude(_levelled(spectrum, lengths))
    sounding = power.max(axis=1, keepdims=True) > 0
    return _standardise(jnp.log(power + _FLOOR), sounding, axis=1)


def phase_differences(
    spectrum: Spectra, pairs: Pairs, lengths: Frames
) -> Float[Array, "batch frequency pair time"]:
    """cos(phase_i - phase_j) for each pair (i, j). A silent point has no phase, and gives zero."""
    return _phasors(spectrum, pairs, lengths).real


def angle_feature(
    spectrum: Spectra,
    pairs: Pairs,
    positions: Float[Array, "batch channel 3"],
    azimuths: Float[Array, "batch time"],
    sample_rate: int,
    lengths: Frames,
) -> Float[Array, "batch frequency time"]:
    """How well each point fits a plane wave from its frame's azimuth, standardised over time.

        sum over pairs of cos(observed phase difference - expected phase difference)

    A frame whose azimuth is NaN gives zero.
    """
    known = valid_frames(spectrum, lengths) & jnp.isfinite(azimuths)[:, None]
    delays = jax.vmap(plane_wave_delays)(jnp.asarray(positions), azimuths)
    first, second = _members(jnp.nan_to_num(delays).swapaxes(1, 2)[:, None], pairs)
    frequencies = np.linspace(0, sample_rate / 2, spectrum.shape[1], dtype=np.float32)
    expected = 2 * np.pi * frequencies[:, None, None] * (second - first)
    observed = _phasors(spectrum, pairs, lengths)
    fit = observed.real * jnp.cos(expected) + observed.imag * jnp.sin(expected)
    return _standardise(fit.sum(axis=2), known, axis=2)


def squared_magnitude(x: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    return x.real**2 + x.imag**2


def _levelled(spectrum: Spectra, lengths: Frames) -> Spectra:
    """Each channel at unit mean power, so that floors are relative."""
    valid = valid_frames(spectrum, lengths)[:, :, None]
    spectrum = jnp.where(valid, jax.lax.stop_gradient(spectrum), 0)
    points = jnp.maximum(valid.sum(axis=(1, 3), keepdims=True), 1)
    mean = squared_magnitude(spectrum).sum(axis=(1, 3), keepdims=True) / points
    return spectrum * jax.lax.rsqrt(jnp.where(mean > 0, mean, 1))


def _phasors(
    spectrum: Spectra, pairs: Pairs, lengths: Frames
) -> Complex[Array, "batch frequency pair time"]:
    spectrum = _levelled(spectrum, lengths)
    first, second = _members(spectrum * jax.lax.rsqrt(squared_magnitude(spectrum) + _FLOOR), pairs)
    distinct = pairs[..., 0] != pairs[..., 1]
    return jnp.where(distinct[:, None, :, None], first * second.conj(), 0)


def _members(x: Array, pairs: Pairs) -> tuple[Array, Array]:
    """Each pair's two channels of (batch, frequency, channel, time)."""
    pick = jax.vmap(lambda row, channels: row[:, channels])
    return pick(x, pairs[..., 0]), pick(x, pairs[..., 1])


def _standardise(
    x: Float[Array, "*shape"], counted: Bool[Array, "*#shape"], axis: int
) -> Float[Array, "*shape"]:
    counted = jnp.broadcast_to(counted, x.shape)
    count = jnp.maximum(counted.sum(axis, keepdims=True), 1)
    centred = jnp.where(counted, x - x.sum(axis, keepdims=True, where=counted) / count, 0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum(axis, keepdims=True) / count + _EPSILON)
