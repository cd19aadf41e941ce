"""Where sound comes from, as its time of arrival at each microphone, in seconds."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Complex64, Float

from serjax.core.geometry import Positions
from serjax.dsp import planes, solvers
from serjax.dsp.beamforming import covariance
from serjax.dsp.bins import as_spectrum, map_bins, valid_frames
from serjax.dsp.levels import loudness, relative_power
from serjax.dsp.planes import Weights

SPEED_OF_SOUND = 343.0

# Less loading sharpens the angle feature, until it rejects a direction a few degrees off.
_ANGLE_LOADING = 0.1
_SPEECH_HERTZ = (200, 5000)
_SEGMENT_FRAMES = 16
_LAGS = np.arange(-256, 257, dtype=np.float32) / 64_000  # up to 1.4 m of path, in 5 mm steps


def plane_wave_delays(positions: Positions, azimuth: float) -> Float[np.ndarray, " channel"]:
    """For a far source level with the array, `azimuth` degrees from +x toward +y."""
    heading = np.array([np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0])
    return (positions.mean(axis=0) - positions) @ heading / SPEED_OF_SOUND


@jax.jit
def angle_feature(
    spectrum: ArrayLike, delays: ArrayLike, sample_rate: ArrayLike, lengths: ArrayLike | None = None
) -> Float[Array, "*batch frequency time"]:
    """How well each point fits the `delays` (..., channel), from 0 to 1.

        |d^H R^-1 x|^2 / (d^H R^-1 d  x^H R^-1 x)

    Whitening by the mixture's covariance R tells directions apart at low frequencies too, where
    all steering vectors d of a small array are nearly parallel.
    """
    spectrum = as_spectrum(spectrum)
    steering = _steering(jnp.asarray(delays), _frequencies(spectrum, sample_rate))
    steering = jnp.broadcast_to(steering, spectrum.shape[:-1])
    return map_bins(_whitened_cosine, spectrum, 3, valid_frames(spectrum, lengths), steering)


@jax.jit
def dominant_delays(
    spectrum: ArrayLike, sample_rate: ArrayLike, lengths: ArrayLike | None = None
) -> Float[Array, "*batch channel"]:
    """The delays of the source that fills most of the speech band. It needs no geometry.

    GCC-PHAT over all frames may give each microphone another talker's delay. So each short
    segment proposes delays, and the steered response power of the whole picks among them.
    """
    spectrum = as_spectrum(spectrum)
    valid, frequencies = valid_frames(spectrum, lengths), _frequencies(spectrum, sample_rate)
    in_band = (frequencies >= _SPEECH_HERTZ[0]) & (frequencies <= _SPEECH_HERTZ[1])
    weights = loudness(relative_power(spectrum, valid)) * in_band[:, None]
    spectrum = jnp.where(valid[..., None, :], jax.lax.stop_gradient(spectrum), 0)
    phases = spectrum / jnp.maximum(jnp.abs(spectrum), 1e-30)

    cross = phases * (phases[..., :1, :].conj() * weights[..., None, :])
    padding = [(0, 0)] * (cross.ndim - 1) + [(0, -cross.shape[-1] % _SEGMENT_FRAMES)]
    segments = jnp.pad(cross, padding).reshape(*cross.shape[:-1], -1, _SEGMENT_FRAMES).sum(-1)
    by_lag = _steering(jnp.asarray(_LAGS), frequencies).conj()
    correlation = jnp.einsum("...fcs,fl->...scl", segments, by_lag, precision="highest").real
    proposals = jnp.asarray(_LAGS)[correlation.argmax(axis=-1)]

    steering = _steering(proposals, frequencies).swapaxes(-3, -2)
    steered = solvers.matmul(steering.conj(), covariance(phases, weights)) * steering
    best = steered.real.sum(axis=(-3, -1)).argmax(axis=-1)
    return jnp.take_along_axis(proposals, best[..., None, None], axis=-2)[..., 0, :]


def _frequencies(
    spectrum: Complex[Array, "*batch frequency channel time"], sample_rate: ArrayLike
) -> Float[Array, " frequency"]:
    return jnp.linspace(0, 0.5, spectrum.shape[-3], dtype=jnp.float32) * sample_rate


def _steering(
    delays: Float[Array, "*batch channel"], frequencies: Float[Array, " frequency"]
) -> Complex64[Array, "*batch frequency channel"]:
    turns = frequencies[:, None] * delays[..., None, :].astype(jnp.float32)
    return jnp.exp(-2j * np.pi * turns)


def _whitened_cosine(
    signal: Complex[Array, "channel time"],
    valid: Bool[Array, " time"],
    steering: Complex[Array, " channel"],
) -> Weights:
    observed = planes.to_planes(signal, valid)
    unit = planes.unit_frames(observed / planes.peak(observed))
    sounding = planes.frame_power(unit) > 0
    mixture = planes.gram(unit, sounding * len(signal) / jnp.maximum(sounding.sum(), 1))
    whitener = solvers.invert_factor(
        solvers.cholesky(mixture + _ANGLE_LOADING * jnp.eye(len(signal)))
    )
    whitened = planes.unit_frames(planes.transform(whitener, unit))
    wanted = solvers.matmul(whitener, steering)
    wanted /= jnp.linalg.norm(wanted)
    return planes.frame_power(planes.transform(wanted.conj()[None], whitened))
