"""Small pieces that every model shares."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

_SMALL = nn.initializers.normal(0.02)


def valid_steps(lengths: Int[Array, "*batch"], size: int) -> Bool[Array, "*batch time"]:
    return jnp.arange(size) < lengths[..., None]


def masked_mean(
    x: Float[Array, "batch time width"], valid: Bool[Array, "batch time"]
) -> Float[Array, "batch width"]:
    return jnp.sum(x, axis=1, where=valid[..., None]) / jnp.maximum(valid.sum(axis=1), 1)[:, None]


def suits_cpu_kernels(x: Array) -> bool:
    """They are unrolled over a known length. An exported program has none, and runs anywhere."""
    return jax.default_backend() == "cpu" and not any(map(jax.export.is_symbolic_dim, x.shape))


def gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """The exact GELU. `jax.nn.gelu` goes through erfc, which costs several times more than erf."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * math.sqrt(0.5)))).astype(x.dtype)


def layer_norm(
    x: Float[Array, "... width"],
    scale: Float[Array, " width"] | float = 1.0,
    bias: Float[Array, " width"] | float = 0.0,
    epsilon: float = 1e-5,
) -> Float[Array, "... width"]:
    """Normalises in float32, whatever type comes in and goes out."""
    wide = x.astype(jnp.float32)
    centred = wide - wide.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return (centred * jax.lax.rsqrt(variance + epsilon) * scale + bias).astype(x.dtype)


class LayerNorm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return layer_norm(x, scale, bias, self.epsilon)


class Linear(nn.Module):
    """A dense layer with float32 parameters that computes in `dtype`."""

    features: int
    dtype: DTypeLike = jnp.float32
    start: nn.initializers.Initializer = _SMALL

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        kernel = self.param("kernel", self.start, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        rows = x.reshape(-1, x.shape[-1])
        product = matmul(rows, kernel, self.dtype) + bias
        return product.astype(self.dtype).reshape(*x.shape[:-1], self.features)


class Table(nn.Module):
    """Parameters that are looked up only when called, so that a part of a model runs without."""

    shape: tuple[int, ...]

    @nn.compact
    def __call__(self) -> Float[Array, "..."]:
        return self.param("rows", _SMALL, self.shape)


def matmul(
    left: Float[Array, "rows inner"], right: Float[Array, "inner columns"], dtype: DTypeLike
) -> Float[Array, "rows columns"]:
    return jnp.dot(left.astype(dtype), right.astype(dtype))
