"""Where sound comes from, as its time of arrival at each microphone, in seconds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Float

from serjax.core.geometry import plane_wave_delays
from serjax.dsp import planes, solvers
from serjax.dsp.bins import as_spectrum, map_bins, valid_frames
from serjax.dsp.planes import Weights
from serjax.dsp.solvers import Square

_BEARINGS = 48  # 7.5 degrees apart, which is also how far off a direction may be
_LOADING = 0.1  # of the mean eigenvalue


class Bearings(NamedTuple):
    """Directions all around an array, and which of them count as the talker's."""

    delays: Float[np.ndarray, "*batch bearing channel"]
    wanted: Bool[np.ndarray, "*batch bearing"]


def bearings(positions: Any, azimuth: Any) -> Bearings:
    """The talker has `azimuth`, its neighbours, and all that the array cannot tell from them."""
    delays = plane_wave_delays(positions, azimuth + np.arange(_BEARINGS) * 360 / _BEARINGS)
    distances = ((delays - delays[0]) ** 2).sum(axis=1) ** 0.5
    nearest = distances[np.array([1, -1])].max()
    return Bearings(delays.astype(np.float32), distances <= 1.01 * nearest)


@jax.jit
def direction_contrast(
    spectrum: ArrayLike, around: Bearings, sample_rate: ArrayLike, lengths: ArrayLike | None = None
) -> Float[Array, "*batch frequency time"]:
    """How much better each point fits a wanted bearing than any other, from -1 to 1.

        fit = |d^H R^-1 x|^2 / (d^H R^-1 d)

    Whitening by the mixture's covariance R tells directions apart at low frequencies too, where
    all steering vectors d of a small array are nearly parallel. A contest is needed because no
    fit is good in itself: a close talker in a dry room fits a slightly wrong d worse than noise.
    """
    spectrum = jax.lax.stop_gradient(as_spectrum(spectrum))
    frequencies = jnp.linspace(0, 0.5, spectrum.shape[-3], dtype=jnp.float32) * sample_rate
    turns = frequencies[:, None, None] * jnp.asarray(around.delays, jnp.float32)[..., None, :, :]
    bins, (count, channels) = spectrum.shape[:-2], turns.shape[-2:]
    steering = jnp.broadcast_to(jnp.exp(-2j * np.pi * turns), (*bins, count, channels))
    wanted = jnp.broadcast_to(jnp.asarray(around.wanted)[..., None, :], (*bins, count))
    copies = 1 + 2 * count // channels
    return map_bins(_contrast, spectrum, copies, valid_frames(spectrum, lengths), steering, wanted)


def whitened_beams(
    mixture: Square, steering: Complex[Array, "bearing channel"]
) -> tuple[Complex[Array, "bearing channel"], Square]:
    """The rows d^H R^-1 / sqrt(d^H R^-1 d), and the whitener of R, whose mean eigenvalue is 1."""
    whitener = solvers.invert_factor(solvers.cholesky(mixture + _LOADING * jnp.eye(len(mixture))))
    whitened = solvers.matmul(steering, whitener.T)
    whitened /= jnp.linalg.norm(whitened, axis=1, keepdims=True)
    return solvers.matmul(whitened.conj(), whitener), whitener


def _contrast(
    signal: Complex[Array, "channel time"],
    valid: Bool[Array, " time"],
    steering: Complex[Array, "bearing channel"],
    wanted: Bool[Array, " bearing"],
) -> Weights:
    observed = planes.to_planes(signal, valid)
    unit = planes.unit_frames(observed / planes.peak(observed))
    sounding = planes.frame_power(unit) > 0
    mixture = planes.gram(unit, sounding * len(signal) / jnp.maximum(sounding.sum(), 1))
    beams = planes.transform(whitened_beams(mixture, steering)[0], unit)
    fits = beams[0] ** 2 + beams[1] ** 2
    ours, others = (jnp.where(side, fits, 0).max(axis=1) for side in (wanted, ~wanted))
    return (ours - others) / (ours + others + 1e-20)
