"""Mask-weighted spatial covariances, and the MVDR beamformer that needs nothing else."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Complex64, Float, Int

from serjax.dsp import planes, solvers
from serjax.dsp.bins import as_spectrum, map_bins, valid_frames
from serjax.dsp.planes import Planes, Weights
from serjax.dsp.solvers import Square

# The share of the mixture that counts as noise whatever the mask says. An empty noise mask then
# gives the minimum-power beamformer in place of a division by zero.
_NOISE_FLOOR = 1e-4


@jax.jit
def covariance(
    spectrum: ArrayLike, mask: ArrayLike, lengths: ArrayLike | None = None
) -> Complex64[Array, "*batch frequency channel channel"]:
    """The mask-weighted mean of `x x^H` over the valid frames.

    A real mask is the weight itself. A complex one multiplies the signal, so its weight is |M|^2.
    """
    spectrum = as_spectrum(spectrum)
    valid = valid_frames(spectrum, lengths)

    def one_bin(signal: Complex[Array, "channel time"], valid: Array, weights: Weights) -> Square:
        return planes.gram(planes.to_planes(signal, valid), weights)

    return map_bins(one_bin, spectrum, 1, valid, _unit_weights(mask, valid))


@jax.jit
def mvdr(
    spectrum: ArrayLike,
    target_mask: ArrayLike,
    noise_mask: ArrayLike,
    lengths: ArrayLike | None = None,
    reference: ArrayLike = 0,
) -> Complex64[Array, "*batch frequency time"]:
    """The target as the reference microphone hears it: Souden's MVDR, equations 4 and 5.

        w = N^-1 S u / trace(N^-1 S),    y(t) = w^H x(t)

    Args:
        spectrum: (..., frequency, channel, time).
        target_mask: (..., frequency, time), real or complex as for `covariance`. It gives S.
        noise_mask: The same for everything unwanted. It gives N.
        lengths: Valid frames, with the leading shape. Later frames come back as zeros.
        reference: The channel that u picks. If that one is dead, the next live one stands in.
    """
    spectrum = as_spectrum(spectrum)
    valid = valid_frames(spectrum, lengths)
    target = _unit_weights(target_mask, valid)
    noise = _unit_weights(noise_mask, valid) + _NOISE_FLOOR * _unit_weights(1.0, valid)
    chosen = jnp.broadcast_to(jnp.asarray(reference)[..., None], valid.shape[:-1])
    with jax.named_scope("mvdr"):
        return map_bins(_beamform, spectrum, 2, valid, target, noise, chosen)


@jax.jit
def project_back(
    beam: Complex[Array, "*batch frequency time"],
    reference: Complex[Array, "*batch frequency time"],
    target_mask: Float[Array, "*batch frequency time"],
) -> Complex64[Array, "*batch frequency time"]:
    """Gives each frequency of the beam the gain that best fits the reference, under the mask.

    Souden's trace turns a bin down by up to the number of channels, which colours the voice.
    """
    shared = (target_mask * (reference * beam.conj()).real).sum(axis=-1, keepdims=True)
    power = (target_mask * (beam * beam.conj()).real).sum(axis=-1, keepdims=True)
    return beam * (shared / jnp.where(power > 1e-30, power, 1))


def _unit_weights(mask: ArrayLike, valid: Bool[Array, "*bins time"]) -> Float[Array, "*bins time"]:
    """Weights that sum to one over the valid frames, or are all zero."""
    mask = jnp.asarray(mask)
    if mask.ndim and mask.shape[-2:] != valid.shape[-2:]:
        raise ValueError(f"expected a mask of shape {valid.shape}, not {mask.shape}")
    mask = jnp.where(valid, mask, 0)
    weights = mask.real**2 + mask.imag**2 if jnp.iscomplexobj(mask) else mask.astype(jnp.float32)
    total = weights.sum(axis=-1, keepdims=True)
    return weights / jnp.where(total > 1e-15, total, 1)


def _beamform(
    signal: Complex[Array, "channel time"],
    valid: Bool[Array, " time"],
    target: Weights,
    noise: Weights,
    reference: Int[Array, ""],
) -> Complex[Array, " time"]:
    observed = planes.to_planes(signal, valid)
    scale = planes.peak(observed)
    observed /= scale
    # The output is the same in any basis of the channels, so long as S u is taken as the
    # correlation with the reference. In this one float32 holds N of closely spaced microphones.
    basis = planes.independent_rows(observed, (target + noise) / 2)
    wanted = planes.correlate(basis, _live_channel(observed, reference), target)
    noise_covariance = planes.gram(basis, noise)
    right = jnp.concatenate([planes.gram(basis, target), wanted], axis=1)
    solved = solvers.solve(noise_covariance, solvers.cholesky(noise_covariance), right)
    trace = jnp.trace(solved).real
    filters = solved[:, -1:] / jnp.where(trace > 1e-10, trace, 1)
    return planes.from_planes(planes.transform(filters.conj().T, basis) * scale)[0]


def _live_channel(observed: Planes, first_choice: Int[Array, ""]) -> Planes:
    live = jnp.abs(observed).max(axis=(0, 1)) > 0
    channel = (first_choice + jnp.roll(live, -first_choice).argmax()) % len(live)
    return jax.lax.dynamic_slice_in_dim(observed, channel, 1, axis=2)
