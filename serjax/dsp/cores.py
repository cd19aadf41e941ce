"""Gives each core of a CPU its own band of frequencies.

Within one program, XLA spreads each small product over its threads and leaves the rest of a bin's
work to one of them. Separate calls keep every core busy.
"""

import functools
import inspect
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex64

from serjax.core.machine import usable_cores

_FEWEST_BINS = 16  # for each thread


class AcrossCores:
    """A jitted function that treats each bin of `spectrum`, and of `power`, on its own.

    Under a transformation or on an accelerator, this is that function.
    """

    def __init__(self, jitted: Any) -> None:
        functools.update_wrapper(self, jitted, updated=())
        self._jitted, self.lower, self.trace = jitted, jitted.lower, jitted.trace

    def __call__(self, *args: Any, **kwargs: Any) -> Complex64[Array, "*batch bin channel time"]:
        given = inspect.signature(self._jitted).bind(*args, **kwargs).arguments
        traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(dict(given)))
        if traced or jax.default_backend() != "cpu":
            return self._jitted(**given)
        spectrum, power = np.asarray(given.pop("spectrum")), given.pop("power", None)
        if spectrum.ndim < 3 or not spectrum.size:
            return self._jitted(spectrum, **given)  # which names the shape
        bins = spectrum.shape[-3]
        size = min(bins, max(_FEWEST_BINS, math.ceil(bins / usable_cores())))
        power = None if power is None else np.broadcast_to(power, spectrum[..., 0, :].shape)
        result = np.empty(spectrum.shape, np.complex64)

        def fill(first: int) -> None:
            # The last band reaches back, so that all have one shape and share one program.
            start = min(first, bins - size)
            band = slice(start, start + size)
            band_power = None if power is None else power[..., band, :]
            part = np.asarray(self._jitted(spectrum[..., band, :, :], power=band_power, **given))
            result[..., first : band.stop, :, :] = part[..., first - start :, :, :]

        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(fill, range(0, bins, size)))
        return jnp.asarray(result)
