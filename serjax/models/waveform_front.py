"""The strided convolutions that turn a waveform into frames."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from serjax.core.config import Count
from serjax.models.basics import gelu, layer_norm, matmul, suits_cpu_kernels, valid_steps

Length = TypeVar("Length", int, np.ndarray, Array)
Layer = dict[str, Array]
Frames = Float[Array, "frame width"]

_EPSILON = 1e-5  # PyTorch's default: checkpoints do not set it for these norms
_EXACT = jax.lax.Precision.HIGHEST


@dataclasses.dataclass(frozen=True)
class FrontConfig:
    widths: tuple[Count, ...] = (512,) * 7
    kernels: tuple[Count, ...] = (10, 3, 3, 3, 3, 2, 2)
    strides: tuple[Count, ...] = (5, 2, 2, 2, 2, 2, 2)
    norm: Literal["group", "layer"] = "group"
    bias: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.widths) == len(self.kernels) == len(self.strides):
            raise ValueError("each convolution needs a width, a kernel and a stride")

    @property
    def hop(self) -> int:
        return math.prod(self.strides)

    @property
    def window(self) -> int:
        """The samples that one frame sees."""
        return 1 + sum((k - 1) * math.prod(self.strides[:i]) for i, k in enumerate(self.kernels))

    def frames(self, samples: Length) -> Length:
        """A clip shorter than one window is filled with zeros, and gives one frame."""
        beyond = samples - self.window
        return beyond * (beyond > 0) // self.hop + 1


class WaveformFront(nn.Module):
    config: FrontConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, waveform: Float[Array, "batch sample"], lengths: Int[Array, " batch"]
    ) -> Float[Array, "batch frame width"]:
        config = self.config
        layers = [self._declare(index) for index in range(len(config.widths))]
        waveform = jnp.where(valid_steps(lengths, waveform.shape[1]), waveform, 0)
        waveform = jnp.pad(waveform, ((0, 0), (0, max(config.window - waveform.shape[1], 0))))
        clips = waveform.astype(jnp.float32), jnp.maximum(lengths, config.window)
        shared: dict[str, Any] = {"layers": layers, "config": config, "dtype": self.dtype}

        if suits_cpu_kernels(waveform):
            # One clip's activations fit a CPU's cache. An accelerator wants the whole batch.
            return jax.lax.map(lambda clip: encode_by_phases(*clip, **shared), clips)
        return jax.vmap(lambda clip: encode_directly(*clip, **shared))(clips)

    @nn.nowrap
    def _declare(self, index: int) -> Layer:
        config = self.config
        inputs, width = (1, *config.widths)[index], config.widths[index]
        shapes: dict[str, Any] = {}
        shapes["kernel"] = (nn.initializers.he_normal(), (config.kernels[index], inputs, width))
        if config.bias:
            shapes["bias"] = (nn.initializers.zeros, (width,))
        if config.norm == "layer" or index == 0:
            shapes["norm_scale"] = (nn.initializers.ones, (width,))
            shapes["norm_bias"] = (nn.initializers.zeros, (width,))
        return {name: self.param(f"{name}_{index}", *shape) for name, shape in shapes.items()}


def encode_directly(
    waveform: Float[Array, " sample"],
    length: Int[Array, ""],
    layers: list[Layer],
    config: FrontConfig,
    dtype: DTypeLike,
) -> Frames:
    (x,) = _first_layer(waveform, length, layers[0], config, dtype, phases=1)
    for layer, stride in zip(layers[1:], config.strides[1:], strict=True):
        kernel, axes = layer["kernel"].astype(dtype), ("NWC", "WIO", "NWC")
        x = jax.lax.conv_general_dilated(x[None], kernel, (stride,), "VALID", None, None, axes)[0]
        x = _activate(x, layer, config, dtype)
    return x[: config.frames(waveform.shape[0])]


def encode_by_phases(
    waveform: Float[Array, " sample"],
    length: Int[Array, ""],
    layers: list[Layer],
    config: FrontConfig,
    dtype: DTypeLike,
) -> Frames:
    """The same result from plain matrix products, with no strided copy between them.

    A layer's steps are dealt into phases, one row an output frame: phase j of n holds steps j,
    j + n, and so on. A strided convolution then reads whole phases.
    """
    count = math.prod(config.strides[1:])
    phases = _first_layer(waveform, length, layers[0], config, dtype, count)
    for layer, stride in zip(layers[1:], config.strides[1:], strict=True):
        phases = _convolve_phases(phases, layer["kernel"], stride, dtype)
        phases = [_activate(phase, layer, config, dtype) for phase in phases]
    return phases[0][: config.frames(len(waveform))]


def _convolve_phases(
    phases: list[Frames], kernel: Float[Array, "tap inputs width"], stride: int, dtype: DTypeLike
) -> list[Frames]:
    count, taps = len(phases) // stride, list(kernel)
    x = list(phases)
    while len(x) < (count - 1) * stride + len(taps):  # the last taps reach into the next frame
        x.append(jnp.roll(x[-len(phases)], -1, axis=0))

    def weigh(inputs: Sequence[Frames], weights: Sequence[Array]) -> Frames:
        products = [matmul(*pair, dtype) for pair in zip(inputs, weights, strict=False)]
        return functools.reduce(jnp.add, products)

    if (len(taps), stride, count % 2) != (3, 2, 0):
        return [weigh(x[j * stride :], taps) for j in range(count)]
    # Winograd's F(2, 2) on the outer taps gives two outputs for five products in place of six.
    outputs, outer = [], taps[0] + taps[2]
    for j in range(0, 2 * count, 4):
        a, b, c, d, e = x[j : j + 5]
        shared = matmul(c, outer, dtype)
        outputs += [shared + weigh((a - c, b), taps), shared + weigh((d, e - c), taps[1:])]
    return outputs


def _activate(x: Frames, layer: Layer, config: FrontConfig, dtype: DTypeLike) -> Frames:
    x = x + layer.get("bias", 0)
    if config.norm == "layer":
        x = layer_norm(x, layer["norm_scale"], layer["norm_bias"], _EPSILON)
    return gelu(x).astype(dtype)


def _first_layer(
    waveform: Float[Array, " sample"],
    length: Int[Array, ""],
    layer: Layer,
    config: FrontConfig,
    dtype: DTypeLike,
    phases: int,
) -> list[Frames]:
    taps, stride = config.kernels[0], config.strides[0]
    (samples,) = waveform.shape  # an exported program's has no `len`
    steps = -(-samples // (stride * phases)) * phases
    shifts = -(-taps // stride)
    rows = jnp.pad(waveform, (0, (steps + shifts) * stride - samples))
    rows = rows.reshape(steps + shifts, stride)
    patches = jnp.concatenate([rows[i : i + steps] for i in range(shifts)], axis=1)[:, :taps]
    kernel = layer["kernel"][:, 0]
    if config.norm == "group":
        patches, kernel = _standardise(patches, kernel, (length - taps) // stride + 1)
        # The norm cancels the convolution's own bias.
        kernel, layer = kernel * layer["norm_scale"], {"bias": layer["norm_bias"]}
    dealt = patches.reshape(-1, phases, taps).swapaxes(0, 1)
    return [_activate(matmul(phase, kernel, dtype), layer, config, dtype) for phase in dealt]


def _standardise(
    patches: Float[Array, "step tap"], kernel: Float[Array, "tap width"], steps: Int[Array, ""]
) -> tuple[Float[Array, "step tap"], Float[Array, "tap width"]]:
    """Two factors whose product has zero mean and unit variance over the valid steps.

    This is the first layer's group norm. A filter's variance is a quadratic form in the patches'
    small covariance, which spares two passes over the largest array in the model. The cosine
    basis nearly diagonalises that covariance, so that high-pass filters keep their precision.
    """
    taps = patches.shape[1]
    basis = np.cos(np.pi * np.outer(np.arange(taps) + 0.5, np.arange(taps)) / taps)
    basis = (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)
    valid = valid_steps(steps, patches.shape[0])[:, None]
    patches = jnp.dot(patches, basis, precision=_EXACT)
    mean = jnp.dot(valid.T.astype(jnp.float32), patches, precision=_EXACT) / steps
    patches = jnp.where(valid, patches - mean, 0)
    kernel = jnp.dot(basis.T, kernel, precision=_EXACT)
    covariance = jnp.dot(patches.T, patches, precision=_EXACT) / steps
    variance = jnp.sum(kernel * jnp.dot(covariance, kernel, precision=_EXACT), axis=0)
    return patches, kernel * jax.lax.rsqrt(jnp.maximum(variance, 0) + _EPSILON)
