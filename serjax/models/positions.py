"""The long grouped convolution that tells HuBERT's frames where they are."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from serjax.models.basics import gelu, suits_cpu_kernels

Sequences = Float[Array, "batch time width"]
Kernel = Float[Array, "tap group inputs outputs"]


class PositionalConvolution(nn.Module):
    taps: int
    groups: int

    @nn.compact
    def __call__(self, x: Sequences) -> Sequences:
        """`x` must be zero in its padding."""
        width = x.shape[-1]
        shape = (self.taps, self.groups, width // self.groups, width // self.groups)
        direction = self.param("direction", nn.initializers.normal(0.02), shape)
        magnitude = self.param("magnitude", nn.initializers.ones, (self.taps,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        gains = magnitude / jnp.linalg.norm(direction.reshape(self.taps, -1), axis=1)
        # XLA's grouped convolution is slow on a CPU, and its gradient far slower.
        convolve = convolve_by_blocks if suits_cpu_kernels(x) else convolve_directly
        return gelu(convolve(x, direction, gains) + bias).astype(x.dtype)


def convolve_directly(x: Sequences, kernel: Kernel, gains: Float[Array, " tap"]) -> Sequences:
    taps, groups, inputs, _ = kernel.shape
    return jax.lax.conv_general_dilated(
        x,
        (kernel.swapaxes(1, 2).reshape(taps, inputs, -1) * gains[:, None, None]).astype(x.dtype),
        window_strides=(1,),
        padding=[(taps // 2, (taps - 1) // 2)],
        dimension_numbers=("NWC", "WIO", "NWC"),
        feature_group_count=groups,
    )


def convolve_by_blocks(x: Sequences, kernel: Kernel, gains: Float[Array, " tap"]) -> Sequences:
    """The same result by overlap-save, with each Fourier transform as a real matrix product."""
    batch, time, width = x.shape
    taps, groups, inputs, _ = kernel.shape
    blocks = -(-time // taps)
    hop = -(-time // blocks)
    size = hop + taps - 1
    bins = size // 2 + 1

    spectra = np.fft.rfft(np.eye(size), axis=0)
    forward = np.stack([spectra.real, spectra.imag], axis=1).astype(np.float32)
    units = np.eye(bins)[:, None, :] * np.array([1, 1j])[:, None]
    inverse = np.fft.irfft(units, size)[..., :hop].astype(np.float32)

    padded = jnp.pad(x, ((0, 0), (taps // 2, blocks * hop - time + (taps - 1) // 2), (0, 0)))
    pieces = jnp.stack([padded[:, i * hop : i * hop + size] for i in range(blocks)], axis=1)
    pieces = pieces.reshape(batch * blocks, size, groups, inputs)
    signal = jnp.einsum("fpt,ntgi->fgpni", forward, pieces)
    by_real, by_imaginary = (
        jnp.einsum("fgpni,fgio->fgpno", signal, jnp.tensordot(basis * gains, kernel, 1))
        for basis in (forward[:, 0, :taps], forward[:, 1, :taps])
    )
    # The signal times the filter's conjugate, since a neural "convolution" correlates.
    real = by_real[:, :, 0] + by_imaginary[:, :, 1]
    imaginary = by_real[:, :, 1] - by_imaginary[:, :, 0]
    result = jnp.einsum("fpt,fpgno->ntgo", inverse, jnp.stack([real, imaginary], axis=1))
    return result.reshape(batch, blocks * hop, width)[:, :time]
