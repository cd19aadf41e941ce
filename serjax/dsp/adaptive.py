"""Filters that depend on the audio only through weighted sums over frames, so they can run online.

Each function takes `earlier`, the sums of the frames that came before, and returns the new totals
beside its output. A stream scales them down between blocks, and so forgets. With `earlier=None`
the frames at hand are all that there is, and no sums come back. Frames of zero weight are
filtered but teach nothing.

`channels` counts each item's real microphones, where the rest are rows of zeros.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Int

from serjax.dsp import planes, solvers
from serjax.dsp.bins import map_bins
from serjax.dsp.levels import Points, Spectrum
from serjax.dsp.planes import Planes, Weights
from serjax.dsp.solvers import Columns, Square

Sums = Complex[Array, "*batch frequency rows columns"] | None
Beam = Complex[Array, "*batch frequency time"]
Counts = Int[Array, "*batch"]

MOST_LAGS = 12
_LEAST_LOADING = 2e-5  # of the mean diagonal: enough for float32, and for any number of frames
_WPE_LOADING = 1e-4
_WPE_EVIDENCE = 3  # the fewest frames for each coefficient
_OFF = 1e6  # a loading that leaves a coefficient at zero


def lag_count(rows: int, channels: Array) -> Array:
    """How many frames of each channel a filter of `rows` coefficients spans."""
    return jnp.clip(rows // jnp.maximum(channels, 1), 1, MOST_LAGS)


def online_wpe(
    spectrum: Spectrum,
    weights: Points,
    frames: Float[Array, "*batch"],
    rows: int,
    channels: Counts,
    earlier: Sums = None,
) -> tuple[Spectrum, Sums]:
    """Equations 1 and 2 with a delay of one frame, for a transform that hops by half.

    `weights` are one over the power. `frames` counts all that the sums hold, and bounds the taps.
    """
    rows = _rows(rows, spectrum)

    def one_bin(signal: Array, weights: Weights, frames: Array, count: Array, sums: Sums) -> tuple:
        past, lags = _stacked(signal, count, rows, delay=1)
        joint = planes.to_planes(jnp.concatenate([past, signal]))
        sums = _add(sums, planes.gram(joint, weights)[:rows])
        loading = jnp.where(lags < frames // (_WPE_EVIDENCE * count), _WPE_LOADING, _OFF)
        filters = _solve(sums[:, :rows], sums[:, rows:], loading)
        return _filtered(jnp.concatenate([-filters, jnp.eye(len(signal))]), joint), sums

    with jax.named_scope("online_wpe"):
        return _each_bin(one_bin, spectrum, rows, (weights,), (frames, channels), earlier)


def online_mvdr(
    spectrum: Spectrum, target: Points, noise: Points, earlier: Sums = None
) -> tuple[Beam, Sums]:
    """Equations 4 and 5 for the first channel, at the gain that `project_back` would give."""
    count = spectrum.shape[-2]

    def one_bin(signal: Array, target: Weights, noise: Weights, sums: Sums) -> tuple:
        observed = planes.to_planes(signal)
        both = [planes.gram(observed, weights) for weights in (noise, target)]
        sums = _add(sums, jnp.concatenate(both, axis=1))
        speech = sums[:, count:] / _mean_diagonal(sums[:, count:])
        filters = _solve(sums[:, :count], speech[:, :1], 0.0, unit=True)
        shared = (filters.conj() * speech[:, :1]).real.sum()
        power = (filters.conj() * solvers.matmul(speech, filters)).real.sum()
        filters *= shared / (power + 1e-12)
        return _filtered(filters, observed)[0], sums

    with jax.named_scope("online_mvdr"):
        return _each_bin(one_bin, spectrum, 2 * count, (target, noise), (), earlier)


def online_wiener(
    spectrum: Spectrum,
    estimate: Beam,
    weights: Points,
    loading: Float[Array, "*batch frequency 2"],
    rows: int,
    channels: Counts,
    earlier: Sums = None,
) -> tuple[Beam, Sums]:
    """The filter over each channel's present and past frames whose output best fits `estimate`.

        w = argmin sum_t weight |estimate - w^H [x(t); x(t - 1); ...]|^2 + loading |w|^2

    Like WPD, it dereverberates and separates at once, but it needs no steering vector. `loading`
    is a share of the mean diagonal, for the present frame and for past ones.
    """
    rows = _rows(rows, spectrum)

    def one_bin(
        signal: Array, estimate: Array, weights: Weights, loading: Array, count: Array, sums: Sums
    ) -> tuple:
        stack, lags = _stacked(signal, count, rows, delay=0)
        joint = planes.to_planes(jnp.concatenate([stack, estimate[None]]))
        sums = _add(sums, planes.gram(joint, weights)[:rows])
        by_row = jnp.where(lags == 0, loading[0], loading[1])
        filters = _solve(sums[:, :rows], sums[:, rows:], by_row)
        return _filtered(jnp.pad(filters, ((0, 1), (0, 0))), joint)[0], sums

    with jax.named_scope("online_wiener"):
        by_bin = (estimate, weights, loading)
        return _each_bin(one_bin, spectrum, rows, by_bin, (channels,), earlier)


def _rows(wanted: int, spectrum: Spectrum) -> int:
    return min(max(wanted, spectrum.shape[-2]), MOST_LAGS * spectrum.shape[-2])


def _each_bin(
    function: Callable[..., tuple],
    spectrum: Spectrum,
    rows: int,
    by_bin: tuple[Array, ...],
    by_item: tuple[Array, ...],
    earlier: Sums,
) -> tuple[Array, Sums]:
    spread = functools.partial(jnp.broadcast_to, shape=spectrum.shape[:-2])
    arguments = (*by_bin, *(spread(value[..., None]) for value in by_item), earlier)

    def keeping_sums_if_wanted(*inputs: Array) -> tuple[Array, Sums]:
        output, sums = function(*inputs)
        return output, None if earlier is None else sums

    copies = -(-rows // spectrum.shape[-2]) + 1
    return map_bins(keeping_sums_if_wanted, spectrum, copies, *arguments)


def _stacked(
    signal: Complex[Array, "channel time"], count: Array, rows: int, delay: int
) -> tuple[Complex[Array, "rows time"], Int[Array, " rows"]]:
    """Delayed copies of the real channels, newest first, and the lag of each row.

    The count may be traced, so that one program trains on arrays of every size.
    """
    lags, channels = jnp.divmod(jnp.arange(rows), jnp.maximum(count, 1))
    # A row that is left over reads the channel of zeros that is added here.
    channels = jnp.where(lags < lag_count(rows, count), channels, len(signal))
    padded = jnp.pad(signal, ((0, 1), (MOST_LAGS + delay, 0)))

    def row(channel: Array, lag: Array) -> Array:
        return jax.lax.dynamic_slice(padded, (channel, MOST_LAGS - lag), (1, signal.shape[1]))[0]

    return jax.vmap(row)(channels, jnp.minimum(lags, MOST_LAGS)), lags


def _filtered(filters: Columns, signal: Planes) -> Complex[Array, "columns time"]:
    return planes.from_planes(planes.transform(filters.conj().T, signal))


def _add(earlier: Sums, new: Array) -> Array:
    return new if earlier is None else earlier + new


def _solve(gram: Square, right: Columns, loading: Array | float, unit: bool = False) -> Columns:
    """With `unit`, the Gram matrix's scale is left out of the solution."""
    scale = _mean_diagonal(gram)
    loaded = gram / scale + jnp.eye(len(gram)) * (loading + _LEAST_LOADING)
    return solvers.solve(loaded, solvers.cholesky(loaded), right if unit else right / scale)


def _mean_diagonal(gram: Square) -> Float[Array, ""]:
    diagonal = jnp.diag(gram).real
    total = diagonal.sum()
    return jnp.where(total > 1e-15, total, 1) / jnp.maximum((diagonal > 0).sum(), 1)
