"""Real-ESRGAN from an official file, for faces that are only a few pixels wide."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from serjax.core.pictures import Picture
from serjax.models.upscaler import Compact, Rrdb
from serjax.weights import esrgan
from serjax.weights.names import Params, fill

_GENERATORS: dict[str, Callable[..., nn.Module]] = {"compact": Compact, "rrdb": Rrdb}


def load_generator(path: Path) -> tuple[nn.Module, Params]:
    tensors, kind, sizes = esrgan.read_generator(path)
    module = _GENERATORS[kind](**sizes)
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, 1, 1, 3), np.float32))
    return module, fill(shapes["params"], tensors, esrgan.RULES, str(path))


def load_upscaler(path: Path) -> Callable[[Picture], Picture]:
    enlarge = functools.partial(_enlarge, *load_generator(path))
    return lambda picture: np.asarray(enlarge(picture))


@functools.partial(jax.jit, static_argnums=0)
def _enlarge(module: nn.Module, params: Params, picture: jax.Array) -> jax.Array:
    large: Any = module.apply({"params": params}, picture[None] / 255)
    return jnp.round(large[0].clip(0, 1) * 255).astype(jnp.uint8)
