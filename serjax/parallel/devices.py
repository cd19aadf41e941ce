"""Data parallelism with `jax.pmap`. State stays unstacked: one replicated array a leaf."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


def replicate[Tree](tree: Tree) -> Tree:
    """A copy on every device, which a step may donate without harm to the original."""
    everywhere = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
    return jax.device_put(jax.tree.map(np.array, tree), everywhere)


def batch_seconds(devices: int = 1) -> int:
    """Of audio that keep so many devices busy. A CPU's devices share its cores."""
    return 32 if jax.default_backend() == "cpu" else 256 * devices


def batch_frames(devices: int = 1) -> int:
    """Of video, likewise."""
    return 8 if jax.default_backend() == "cpu" else 128 * devices


def global_sum[Tree](tree: Tree) -> Tree:
    return jax.lax.psum(tree, AXIS)


def deal[Tree](tree: Tree, parts: int = 1) -> Tree:
    """(rows, ...) to (device, part, row, ...), with rows of zeros wherever some are short.

    Which rows make a part does not depend on the number of devices.
    """
    devices = jax.local_device_count()

    def split(x: np.ndarray, count: int, axis: int) -> np.ndarray:
        if short := -x.shape[axis] % count:
            x = np.pad(x, [(0, short * (i == axis)) for i in range(x.ndim)])
        return x.reshape(*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :])

    return jax.tree.map(lambda x: split(split(x, parts, 0), devices, 1).swapaxes(0, 1), tree)


def parallel_step(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step(state, dealt) -> replicated results` on every device. The state is donated."""
    return jax.pmap(step, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)


def parallel_rows[Tree](function: Callable[[Any, Any], Tree]) -> Callable[[Any, Any], Tree]:
    """`function(shared, rows) -> rows` with the rows spread over the devices. Returns NumPy."""
    mapped = jax.pmap(
        lambda shared, dealt: function(shared, jax.tree.map(lambda x: x[0], dealt)),
        AXIS,
        in_axes=(None, 0),
    )

    def call(shared: Any, rows: Any) -> Tree:
        count = len(jax.tree.leaves(rows)[0])
        results = jax.device_get(mapped(shared, deal(rows)))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)

    return call
