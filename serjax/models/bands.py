"""The refiner's network. It works on narrow bands of a spectrum, with the same weights for all."""

import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from serjax.models.basics import Linear
from serjax.models.memory import running_mean

Bands = Float[Array, "batch band time width"]
Frames = Bool[Array, "batch time"]

BAND_BINS = 4
_SQUEEZED = 8  # the values that each band gives to the whole spectrum's layer, and gets back
_BAND_START = nn.initializers.normal(0.02)


class BandStage(nn.Module):
    """Adds features to the running state, thinks, and gives `outputs` values for each point."""

    width: int
    hidden: int
    blocks: int
    outputs: int
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self,
        state: Bands | None,
        features: Float[Array, "batch frequency feature time"],
        valid: Frames,
        counted: Frames,
    ) -> tuple[Bands, Float[Array, "output batch frequency time"]]:
        batch, bins, _, frames = features.shape
        grouped = features.astype(self.dtype).reshape(batch, bins // BAND_BINS, -1, frames)
        x = _dense(self.width, self.dtype, "input")(grouped.swapaxes(2, 3))
        if state is None:
            x += self.param("bands", _BAND_START, (x.shape[1], 1, self.width)).astype(self.dtype)
        else:
            x += state
        for number in range(self.blocks):
            block = _Block(self.hidden, 3 ** (number % 3), 1 + number % 3, self.dtype)
            x = block(x, valid)
            if number == 0:
                x = _Context(self.dtype)(x, valid, counted)
        head = _dense(BAND_BINS * self.outputs, self.dtype, "output", scale=0.005)
        values = head(x).swapaxes(2, 3).reshape(batch, bins, self.outputs, frames)
        return x, jnp.moveaxis(values, 2, 0).astype(jnp.float32)


class _Block(nn.Module):
    """A depthwise convolution over neighbouring bands and frames, then a two-layer network."""

    hidden: int
    frame_step: int
    band_step: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Bands, valid: Frames) -> Bands:
        _, bands, frames, width = x.shape
        taps = self.param("taps", nn.initializers.normal(0.2), (3, 3, width))
        taps = taps.at[1, 1].add(1).astype(self.dtype)
        across, along = self.band_step, self.frame_step
        normal = jnp.where(valid[:, None, :, None], _normalised(x), 0)
        padded = jnp.pad(normal, ((0, 0), (across, across), (along, along), (0, 0)))
        shifted = (
            padded[:, i * across :, j * along :][:, :bands, :frames] * taps[i, j]
            for i, j in itertools.product(range(3), repeat=2)
        )
        mixed = functools.reduce(jnp.add, shifted)
        inner = jax.nn.silu(_dense(self.hidden, self.dtype, "expand")(mixed))
        return x + _dense(width, self.dtype, "project", scale=0.5)(inner)


class _Context(nn.Module):
    """Tells each band about the whole spectrum near its frame, and about itself over all time."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Bands, valid: Frames, counted: Frames) -> Bands:
        batch, bands, frames, width = x.shape
        normal = _normalised(x)
        squeezed = jax.nn.silu(_dense(_SQUEEZED, self.dtype, "squeeze")(normal))
        whole = _dense(2 * width, self.dtype, "gather")(
            squeezed.swapaxes(1, 2).reshape(batch, 1, frames, -1)
        )
        for frame_step in (2, 6):
            whole = _Block(2 * width, frame_step, 1, self.dtype)(whole, valid)
        spread = _dense(bands * _SQUEEZED, self.dtype, "scatter")(_normalised(whole))
        spread = spread.reshape(batch, frames, bands, _SQUEEZED).swapaxes(1, 2)

        typical = running_mean(self, "typical", normal, counted[:, None, :, None], axis=2)
        both = jnp.concatenate(jnp.broadcast_arrays(typical, typical.mean(1, keepdims=True)), -1)
        lasting = jax.nn.silu(_dense(width, self.dtype, "recall")(both))
        return (
            x
            + _dense(width, self.dtype, "widen", scale=0.3)(spread)
            + _dense(width, self.dtype, "remind", scale=0.3)(lasting)
        )


def _normalised(x: Bands) -> Bands:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-5)).astype(x.dtype)


def _dense(features: int, dtype: DTypeLike, name: str, scale: float = 1.0) -> Linear:
    start = nn.initializers.variance_scaling(scale**2, "fan_in", "normal")
    return Linear(features, dtype, start, name=name)
