"""Weighted prediction error (WPE) dereverberation, accurate in single precision."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Complex64

from serjax.dsp import planes, solvers
from serjax.dsp.bins import as_spectrum, in_any_bin, map_bins, valid_frames
from serjax.dsp.cores import AcrossCores
from serjax.dsp.planes import Planes, Weights
from serjax.dsp.solvers import Square

_POWER_FLOOR = 1e-10  # of the bin's loudest frame
# A solution is redone if the loading's penalty exceeds this share of the weighted energy.
_TOLERANCE = 1e-4


@AcrossCores
@functools.partial(jax.jit, static_argnames=("taps", "delay", "iterations", "evidence"))
def wpe(
    spectrum: ArrayLike,
    taps: int = 10,
    delay: int = 3,
    iterations: int = 3,
    lengths: ArrayLike | None = None,
    power: ArrayLike | None = None,
    evidence: int = 3,
) -> Complex64[Array, "*batch frequency channel time"]:
    """Removes late reverberation from every channel: the paper's equations 1 and 2.

        d(t) = x(t) - W^H p(t),    p(t) = [x(t - delay); ...; x(t - delay - taps + 1)]
        W = (sum_t p p^H / power)^-1 (sum_t p x^H / power)

    Args:
        spectrum: (..., frequency, channel, time).
        taps: An upper bound, lowered for each item that is too short for it.
        delay: The age of the newest frame that predicts. Younger reflections are kept.
        iterations: How often the power is estimated, as the channel mean of |d|^2.
        lengths: Valid frames, with the leading shape. Later frames come back as zeros.
        power: (..., frequency, time), such as equation 3's. It leaves nothing to iterate.
        evidence: The fewest frames for each coefficient. A filter with too few predicts the speech.
    """
    if min(taps, delay, iterations, evidence) < 1:
        raise ValueError(f"{taps=}, {delay=}, {iterations=} and {evidence=} must all be at least 1")
    spectrum = as_spectrum(spectrum)
    valid = valid_frames(spectrum, lengths)
    if power is not None:
        power = jnp.broadcast_to(jnp.asarray(power, jnp.float32), valid.shape)
        iterations = 1
    frames_per_tap = evidence * spectrum.shape[-2]
    # No item can use more taps than the padded length allows, so the rest need not be computed.
    taps = max(1, min(taps, spectrum.shape[-1] // frames_per_tap))
    one_bin = functools.partial(
        _dereverberate, taps=taps, frames_per_tap=frames_per_tap, delay=delay, iterations=iterations
    )
    with jax.named_scope("wpe"):
        return map_bins(one_bin, spectrum, taps, valid, power)


def _dereverberate(
    signal: Complex[Array, "channel time"],
    valid: Bool[Array, " time"],
    power: Weights | None,
    *,
    taps: int,
    frames_per_tap: int,
    delay: int,
    iterations: int,
) -> Complex[Array, "channel time"]:
    observed = planes.to_planes(signal, valid)
    scale = planes.peak(observed)
    observed /= scale
    # Digital silence is no evidence about the room, yet it would get the largest weights.
    sounding = planes.frame_power(observed) > 0

    def weigh(residual: Planes) -> Weights:
        estimate = planes.frame_power(residual) if power is None else power
        estimate = jnp.where(sounding, estimate, 0)
        return sounding / jnp.maximum(estimate / planes.peak(estimate), _POWER_FLOOR)

    # Any basis of the past predicts equally well. This one is well conditioned even where
    # neighbouring microphones hear nearly the same.
    basis = planes.independent_rows(observed, weigh(observed))
    padded = jnp.pad(basis, ((0, 0), (delay + taps - 1, 0), (0, 0)))
    oldest_first = [padded[:, start : start + len(valid)] for start in range(taps)]
    age = jnp.repeat(jnp.arange(taps)[::-1], len(signal))
    used = age < sounding.sum() // frames_per_tap

    # The residual lies beside its past, so that one product gives both sides of the equations.
    def iterate(_: int, state: tuple[Planes, Planes]) -> tuple[Planes, Planes]:
        residual, joint = state
        joint = jax.lax.dynamic_update_slice_in_dim(joint, residual, len(used), axis=2)
        return _subtract_prediction(joint, weigh(residual), used), joint

    joint = jnp.concatenate([*oldest_first, observed], axis=2)
    residual, _ = jax.lax.fori_loop(0, iterations, iterate, (observed, joint))
    return planes.from_planes(jnp.where(sounding[:, None], residual * scale, 0))


def _subtract_prediction(joint: Planes, weights: Weights, used: Bool[Array, " rows"]) -> Planes:
    """What the `used` rows of `joint` cannot predict of the rows that follow them.

    Regressing the residual, not the observation, gives the same result while correcting earlier
    rounding. Normal equations square the condition number, so a bin that float32 cannot hold is
    whitened by the first attempt's factor and solved again, as in CholeskyQR2.
    """
    rows = len(used)

    def regress(joint: Planes) -> tuple[Planes, Square, Bool[Array, ""]]:
        products = planes.gram(joint, weights)
        gram = products[:rows, :rows] * (used[:, None] & used)
        factor = solvers.cholesky(gram)
        coefficients = solvers.solve(gram, factor, products[:rows, rows:] * used[:, None])
        energy = jnp.diag(products).real
        penalty = solvers.LOADING * (energy[:rows, None] * jnp.abs(coefficients) ** 2).sum()
        filters = jnp.concatenate([-coefficients.conj().T, jnp.eye(len(energy) - rows)], axis=1)
        return planes.transform(filters, joint), factor, penalty > _TOLERANCE * energy[rows:].sum()

    residual, factor, inexact = regress(joint)

    def retry() -> Planes:
        whitened = planes.whiten(joint[..., :rows], factor)
        return regress(jnp.concatenate([whitened, joint[..., rows:]], axis=2))[0]

    return jax.lax.cond(in_any_bin(inexact), retry, lambda: residual)
