"""Gives each core of a CPU its own band of frequencies.

Within one program, XLA spreads each small product over its threads and leaves the rest of a bin's
work to one of them. Separate calls keep every core busy.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Complex64

from serjax.core.machine import usable_cores

_FEWEST_BINS = 16  # for each thread


def across_cores(
    function: Callable[..., Array],
    spectrum: ArrayLike,
    weights: ArrayLike | None,
    lengths: ArrayLike | None,
) -> Complex64[Array, "*batch frequency channel time"]:
    """`function(spectrum, weights, lengths)`, which is jitted and treats each bin on its own.

    `weights` are (..., frequency, time). Under a transformation, or on an accelerator, this is one
    plain call.
    """
    traced = any(
        isinstance(x, jax.core.Tracer) for x in jax.tree.leaves([spectrum, weights, lengths])
    )
    if traced or jax.default_backend() != "cpu" or np.ndim(spectrum) < 3:
        return function(spectrum, weights, lengths)
    whole = np.asarray(spectrum)
    bins = whole.shape[-3]
    size = min(bins, max(_FEWEST_BINS, math.ceil(bins / usable_cores())))
    points = None if weights is None else np.broadcast_to(weights, whole[..., 0, :].shape)
    result = np.empty(whole.shape, np.complex64)

    def fill(first: int) -> None:
        # The last band reaches back, so that all have one shape and share one program.
        start = min(first, bins - size)
        band = slice(start, start + size)
        band_weights = None if points is None else points[..., band, :]
        part = function(whole[..., band, :, :], band_weights, lengths)
        result[..., first : band.stop, :, :] = np.asarray(part)[..., first - start :, :, :]

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(fill, range(0, bins, size)))
    return jnp.asarray(result)
