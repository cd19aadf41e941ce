"""The short-time Fourier transform, and its exact inverse."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Complex64, Float32


def quick_size(least: int) -> int:
    """The next size with no prime factor above 5, which transforms quickly."""
    return next(size for size in itertools.count(least) if 30 ** size.bit_length() % size == 0)


def frame_size(rate: int) -> int:
    """About 32 ms, in four equal hops."""
    return 4 * quick_size(round(rate * 0.008))


def frame_count[Count: (int, np.ndarray, Array)](
    samples: Count, size: int = 512, hop: int = 128
) -> Count:
    """The frames that hold any of the samples: the `lengths` that `wpe` and `mvdr` take."""
    return (samples + size - 1) // hop


@functools.partial(jax.jit, static_argnames=("size", "hop"))
def stft(
    audio: ArrayLike, size: int = 512, hop: int = 128, lengths: ArrayLike | None = None
) -> Complex64[Array, "*batch frequency channel time"]:
    """Transforms (..., channel, sample) under a periodic Hann window.

    Frame t ends with sample (t + 1) * hop, so every sample lies in the same number of frames.
    `lengths` counts valid samples and has the leading shape; the rest are taken as zeros.
    """
    audio = jnp.asarray(audio, jnp.float32)
    if audio.ndim < 2:
        raise ValueError(f"expected (..., channel, sample), not shape {audio.shape}")
    samples, overlap = audio.shape[-1], _overlap(size, hop)
    if lengths is not None:
        audio = jnp.where(jnp.arange(samples) < jnp.asarray(lengths)[..., None, None], audio, 0)
    frames = frame_count(samples, size, hop)
    with jax.named_scope("stft"):
        hops = _pad_axis(audio, -1, size - hop, frames * hop - samples)
        hops = hops.reshape(*audio.shape[:-1], -1, hop)
        framed = jnp.concatenate([hops[..., i : i + frames, :] for i in range(overlap)], axis=-1)
        return jnp.moveaxis(jnp.fft.rfft(framed * _window(size)), -1, -3)


@functools.partial(jax.jit, static_argnames=("samples", "hop"))
def istft(
    spectrum: ArrayLike, samples: int, hop: int = 128
) -> Float32[Array, "*batch channel sample"]:
    """The signal whose `stft` is nearest to (..., frequency, channel, time)."""
    spectrum = jnp.moveaxis(jnp.asarray(spectrum, jnp.complex64), -3, -1)
    size = 2 * (spectrum.shape[-1] - 1)
    overlap, window = _overlap(size, hop), _window(size)
    if frame_count(samples, size, hop) > spectrum.shape[-2]:
        raise ValueError(f"{spectrum.shape[-2]} frames at {hop=} do not cover {samples} samples")
    synthesis = window / np.tile(np.square(window).reshape(overlap, hop).sum(axis=0), overlap)
    with jax.named_scope("istft"):
        parts = jnp.split(jnp.fft.irfft(spectrum, size) * synthesis, overlap, axis=-1)
        hops = sum(_pad_axis(part, -2, i, overlap - 1 - i) for i, part in enumerate(parts))
        return jnp.reshape(hops, (*spectrum.shape[:-2], -1))[..., size - hop :][..., :samples]


def _overlap(size: int, hop: int) -> int:
    if size % 2 or size % hop or size < 2 * hop:
        raise ValueError(f"{size=} must be even, and a multiple of {hop=} by at least two")
    return size // hop


def _window(size: int) -> Float32[np.ndarray, " size"]:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def _pad_axis(x: Array, axis: int, before: int, after: int) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[axis] = (before, after)
    return jnp.pad(x, widths)
