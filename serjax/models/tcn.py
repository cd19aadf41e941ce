"""Temporal convolutional networks (Luo and Mesgarani, 2019) that padding cannot reach."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from serjax.models.heads import Total

Steps = Float[Array, "batch time width"]
Valid = Bool[Array, "batch time"]

_TAPS = 3
_BRANCH_DEVIATION = 0.1  # at the start, so that a stack is close to the identity


def scaled_normal(deviation: float) -> nn.initializers.Initializer:
    """A kernel whose outputs have this deviation when its inputs are standard."""
    return nn.initializers.variance_scaling(deviation**2, "fan_in", "normal")


class MaskedBatchNorm(nn.Module):
    """Batch normalisation over the valid frames of all devices. Padding comes back as zeros."""

    total: Total | None  # None uses the running statistics, and leaves them alone
    memory: int = 20  # batches
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Steps, valid: Valid) -> Steps:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        batches = self.variable("statistics", "count", jnp.zeros, ())
        running_mean = self.variable("statistics", "mean", jnp.zeros, shape)
        running_variance = self.variable("statistics", "variance", jnp.ones, shape)

        wide = jnp.where(valid[..., None], x, 0).astype(jnp.float32)
        mean, variance = running_mean.value, running_variance.value
        if self.total is not None and not self.is_initializing():
            # Inputs come from a rectifier, so their mean is too small to spoil a one-pass variance.
            frames, *sums = self.total((valid.sum(), wide.sum((0, 1)), (wide**2).sum((0, 1))))
            mean, power = (each / jnp.maximum(frames, 1) for each in sums)
            variance = jnp.maximum(power - mean**2, 0)
            # The first batches are plainly averaged, so that the initial values leave no trace.
            batches.value = jnp.minimum(batches.value + (frames > 0), self.memory)
            share = (frames > 0) / jnp.maximum(batches.value, 1)
            running_mean.value += share * (mean - running_mean.value)
            running_variance.value += share * (variance - running_variance.value)
        standard = (wide - mean) * (jax.lax.rsqrt(variance + self.epsilon) * scale) + bias
        return jnp.where(valid[..., None], standard, 0).astype(x.dtype)


class Depthwise(nn.Module):
    """A centred convolution of each feature, as shifted products.

    XLA's CPU gradient of a grouped convolution is some twenty times slower.
    """

    dilation: int

    @nn.compact
    def __call__(self, x: Steps) -> Steps:
        _, frames, width = x.shape
        kernel = self.param("kernel", scaled_normal(1), (_TAPS, width))
        result = self.param("bias", nn.initializers.zeros, (width,))
        step = min(self.dilation, frames)  # any longer step reads only zeros too
        padded = jnp.pad(x, ((0, 0), (step, step), (0, 0)))
        for tap in range(_TAPS):
            result += kernel[tap] * padded[:, tap * step : tap * step + frames]
        return result.astype(x.dtype)


class Block(nn.Module):
    hidden: int
    dilation: int
    dtype: DTypeLike
    total: Total | None

    @nn.compact
    def __call__(self, x: Steps, valid: Valid) -> Steps:
        def activate(y: Steps, name: str) -> Steps:
            y = nn.PReLU(negative_slope_init=0.25, name=f"{name}_prelu")(y)
            return MaskedBatchNorm(self.total, name=f"{name}_norm")(y, valid)

        y = activate(nn.Dense(self.hidden, dtype=self.dtype, name="expand")(x), "expand")
        y = activate(Depthwise(self.dilation, name="depthwise")(y), "depthwise")
        small = scaled_normal(_BRANCH_DEVIATION)
        return x + nn.Dense(x.shape[-1], dtype=self.dtype, kernel_init=small, name="project")(y)


class Stacks(nn.Module):
    """Runs of blocks whose dilations are 1, 2, 4 and so on. The residual sum is float32."""

    stacks: int
    blocks: int
    hidden: int
    dtype: DTypeLike = jnp.float32
    remat: bool = False

    @nn.compact
    def __call__(self, x: Steps, valid: Valid, total: Total | None) -> Steps:
        block = nn.remat(Block) if self.remat else Block
        x = x.astype(jnp.float32)
        for index in range(self.stacks * self.blocks):
            dilation = 2 ** (index % self.blocks)
            x = block(self.hidden, dilation, self.dtype, total, name=f"block_{index}")(x, valid)
        return x
