"""The schedule of work that treats each frequency bin on its own."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Complex, Complex64

# A CPU takes as many bins at a time as keep their largest arrays within this much cache.
_CPU_CACHE_BYTES = 1_500_000
_AXIS = "bins"


def map_bins(
    function: Callable[..., Any],
    spectrum: Complex[Array, "*batch frequency channel time"],
    copies: int,
    *arguments: Any,
) -> Any:
    """Calls `function(signal, *arguments)` for each bin. All arguments lead with the bins' axes.

    An accelerator takes all bins at once. A CPU walks them in groups that fit its cache, given
    that the function's largest array is `copies` times the size of its signal.
    """
    *shape, channels, frames = spectrum.shape
    bytes_per_bin = copies * channels * frames * spectrum.itemsize
    flat = jax.tree.map(
        lambda x: x.reshape(math.prod(shape), *x.shape[len(shape) :]), (spectrum, *arguments)
    )
    on_group = jax.vmap(jax.jit(function), axis_name=_AXIS)
    in_groups = functools.partial(_walk, on_group, max(2, _CPU_CACHE_BYTES // bytes_per_bin))
    results = jax.lax.platform_dependent(*flat, cpu=in_groups, default=on_group)
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), results)


def in_any_bin(condition: Bool[Array, ""]) -> Bool[Array, ""]:
    """One verdict for the bins that run together, so that a `lax.cond` can really skip work."""
    return jax.lax.psum(condition.astype(jnp.int32), _AXIS) > 0


def _walk(on_group: Callable[..., Any], most: int, *arguments: Any) -> Any:
    count = len(jax.tree.leaves(arguments)[0])
    groups = math.ceil(count / most)
    size = math.ceil(count / groups)

    def take(tree: Any, start: Array | int) -> Any:
        return jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, size), tree)

    # Slices are clamped, so the last group overlaps the one before and needs no code of its own.
    def visit(group: Array, results: Any) -> Any:
        put = functools.partial(
            jax.lax.dynamic_update_slice_in_dim, start_index=group * size, axis=0
        )
        return jax.tree.map(put, results, on_group(*take(arguments, group * size)))

    shapes = jax.eval_shape(on_group, *take(arguments, 0))
    blank = jax.tree.map(lambda x: jnp.zeros((count, *x.shape[1:]), x.dtype), shapes)
    return jax.lax.fori_loop(0, groups, visit, blank)


def as_spectrum(spectrum: ArrayLike) -> Complex64[Array, "*batch frequency channel time"]:
    spectrum = jnp.asarray(spectrum, jnp.complex64)
    if spectrum.ndim < 3 or not spectrum.size:
        raise ValueError(f"expected (..., frequency, channel, time), not shape {spectrum.shape}")
    return spectrum


def valid_frames(
    spectrum: Complex[Array, "*batch frequency channel time"], lengths: ArrayLike | None
) -> Bool[Array, "*batch frequency time"]:
    *batch, bins, _, frames = spectrum.shape
    counts = jnp.broadcast_to(frames if lengths is None else jnp.asarray(lengths), batch)
    return jnp.broadcast_to(jnp.arange(frames) < counts[..., None, None], (*batch, bins, frames))
