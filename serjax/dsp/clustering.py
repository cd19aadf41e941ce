"""Masks with no trained network, by clustering the directions of time-frequency points."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Float

from serjax.dsp import planes, solvers
from serjax.dsp.bins import as_spectrum, map_bins, valid_frames
from serjax.dsp.directions import Bearings, direction_contrast
from serjax.dsp.levels import loudness, relative_power
from serjax.dsp.planes import Planes

Classes = Float[Array, "class time"]

_PRIOR_FLOOR = 0.02  # so that one bin can overrule the others
# The first guess at the talker: loud points whose direction contrast is above this.
_TALKER_CONTRAST = -0.05
_TALKER_SHARPNESS = 20.0


@functools.partial(jax.jit, static_argnames="iterations")
def cacgmm(
    spectrum: ArrayLike, initial: ArrayLike, iterations: int = 4, lengths: ArrayLike | None = None
) -> Float[Array, "*batch frequency class time"]:
    """Class posteriors under a complex angular central Gaussian mixture, fitted by EM.

        p(z | k) = c / (det B_k  (z^H B_k^-1 z)^channels),    z = x / |x|

    The class priors vary in time and are shared by all frequencies, which keeps a class on one
    source across them. Padding and digital silence get posteriors of zero. No gradient flows
    to the spectrum.

    Args:
        spectrum: (..., frequency, channel, time).
        initial: (..., frequency, class, time), the posteriors to start from.
        iterations: Steps of EM. On clips of a few seconds, many steps overfit.
        lengths: Valid frames, with the leading shape.
    """
    spectrum = jax.lax.stop_gradient(as_spectrum(spectrum))
    valid = valid_frames(spectrum, lengths)
    sounding = relative_power(spectrum, valid) > 0
    counted = sounding[..., None, :]
    posteriors = jnp.where(counted, jnp.asarray(initial, jnp.float32), 0)
    classes = posteriors.shape[-2]
    directions = map_bins(_whitened_directions, spectrum, 3, sounding)

    def iterate(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        likelihoods, distances = map_bins(_refit, spectrum, 3 * classes, directions, *state)
        priors = state[0].mean(axis=-3, keepdims=True) + _PRIOR_FLOOR
        return jax.nn.softmax(likelihoods + jnp.log(priors), axis=-2) * counted, distances

    with jax.named_scope("cacgmm"):
        return jax.lax.fori_loop(0, iterations, iterate, (posteriors, jnp.ones_like(posteriors)))[0]


@jax.jit
def talker_mask(
    spectrum: ArrayLike, around: Bearings, sample_rate: ArrayLike, lengths: ArrayLike | None = None
) -> Float[Array, "*batch frequency time"]:
    """The share of each point that belongs to the talker at the wanted bearings.

    The bearings only start the three classes (the talker, other loud sources, the background), so
    they need not be exact.
    """
    spectrum = as_spectrum(spectrum)
    power = relative_power(spectrum, valid_frames(spectrum, lengths))
    contrast = direction_contrast(spectrum, around, sample_rate, lengths)
    loud = loudness(power)
    talker = loud * jax.nn.sigmoid(_TALKER_SHARPNESS * (contrast - _TALKER_CONTRAST))
    initial = jnp.stack([talker, (1 - talker) * loud, (1 - talker) * (1 - loud)], axis=-2)
    return cacgmm(spectrum, initial, lengths=lengths)[..., 0, :]


def _whitened_directions(
    signal: Complex[Array, "channel time"], sounding: Bool[Array, " time"]
) -> Planes:
    """The model holds in any basis. In this one the identity is a neutral guess at each B."""
    observed = planes.to_planes(signal, sounding)
    unit = planes.unit_frames(observed / planes.peak(observed))
    weights = sounding / jnp.maximum(sounding.sum(), 1)
    return planes.unit_frames(planes.independent_rows(unit, weights))


def _refit(
    _: Array, directions: Planes, posteriors: Classes, distances: Classes
) -> tuple[Classes, Classes]:
    """Each class's new B, as its log likelihoods and its values of z^H B^-1 z."""
    live = jnp.abs(directions).max(axis=(0, 1)) > 0
    rank = live.sum()

    def one_class(posterior: Array, distance: Array) -> tuple[Array, Array]:
        scatter = planes.gram(directions, posterior / distance)
        scatter *= rank / jnp.maximum(jnp.trace(scatter).real, 1e-10)
        # A class with few points shrinks toward the neutral guess.
        shrinkage = jnp.where(live, rank / (posterior.sum() + 1) + 1e-4, 1)
        factor = solvers.cholesky(scatter + jnp.diag(shrinkage))
        distance = planes.frame_power(planes.whiten(directions, factor)) + 1e-6
        return -rank * jnp.log(distance) - 2 * jnp.log(jnp.diag(factor).real).sum(), distance

    return jax.vmap(one_class)(posteriors, distances)
