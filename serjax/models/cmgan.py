"""CMGAN (Cao et al., 2022): a conformer that enhances one microphone, and its metric critic."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from serjax.core.config import Count, NonNegative, Probability, Section
from serjax.core.cue import Cue
from serjax.dsp.centred import BINS, Spectra, Valid, centred_istft, centred_stft
from serjax.dsp.features import squared_magnitude
from serjax.models.basics import valid_steps
from serjax.models.conformer import Conformer
from serjax.models.heads import Lengths, Total
from serjax.models.noise import Dropout, Rows
from serjax.models.trimming import Waveforms

Maps = Float[Array, "batch frame frequency channel"]

_HOP, _COMPRESSION = 100, 0.3
_DENSE_LAYERS = 4
_POWER_ITERATIONS = 12


@dataclasses.dataclass(frozen=True)
class CmganConfig(Section):
    """The `cmgan` section of a config. The defaults are the published ones."""

    width: Count = 64
    blocks: Count = 4
    heads: Count = 4
    dropout: Probability = 0.2
    critic_width: Count = 16
    # The weights of the losses.
    complex_loss: NonNegative = 0.1
    magnitude_loss: NonNegative = 0.9
    waveform_loss: NonNegative = 0.2
    critic_loss: NonNegative = 0.05

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")


class Estimate(NamedTuple):
    """At the scale at which the input has unit power."""

    waveform: Waveforms
    compressed: Spectra
    valid: Valid
    gain: Float[Array, "batch 1"]  # that gave the input that scale


def compressed_spectrum(audio: Waveforms, lengths: Lengths) -> tuple[Spectra, Valid]:
    spectrum, valid = centred_stft(audio, lengths, _HOP)
    return spectrum * (squared_magnitude(spectrum) + 1e-12) ** ((_COMPRESSION - 1) / 2), valid


def magnitude(spectrum: Spectra) -> Float[Array, "batch frame frequency"]:
    return jnp.sqrt(squared_magnitude(spectrum) + 1e-12)


class Cmgan(nn.Module):
    config: CmganConfig

    def __call__(
        self,
        audio: Float[Array, "batch channel sample"],
        lengths: Lengths,
        cue: Cue,
        total: Total | None = None,
    ) -> Float[Array, "batch 1 sample"]:
        """The first channel, enhanced. It has no use for a cue."""
        estimate = self.estimate(audio[:, 0], lengths, total)
        return (estimate.waveform / estimate.gain)[:, None]

    @nn.compact
    def estimate(
        self, audio: Waveforms, lengths: Lengths, total: Total | None = None, rows: Rows = None
    ) -> Estimate:
        config, inside = self.config, valid_steps(lengths, audio.shape[1])
        power = jnp.sum(audio**2, axis=1, where=inside) / jnp.maximum(lengths, 1)
        gain = jax.lax.rsqrt(power + 1e-30)[:, None]
        noisy, valid = compressed_spectrum(jnp.where(inside, audio, 0) * gain, lengths)

        x = jnp.stack([magnitude(noisy), noisy.real, noisy.imag], axis=-1)
        x = Activation(name="input_activation")(
            nn.Conv(config.width, (1, 1), name="input")(x), valid
        )
        x = DenseBlock(name="dense")(x, valid)
        x = nn.Conv(config.width, (1, 3), (1, 2), ((0, 0), (1, 1)), name="halve")(x)
        x = Activation(name="halve_activation")(x, valid)
        counted = jnp.broadcast_to(valid[..., None], x.shape[:3])
        for number in range(1, config.blocks + 1):
            for axis in ("time", "freq"):
                x, counted = x.swapaxes(1, 2), counted.swapaxes(1, 2)
                block = Conformer(config.heads, config.dropout, total, name=f"{axis}_{number}")
                x += block(x, counted, rows)

        # The last layers start where they pass the input unchanged.
        small, zeros, ones = (
            nn.initializers.constant(0.1),
            nn.initializers.zeros,
            nn.initializers.ones,
        )
        mask = nn.Conv(1, (1, 2), padding="VALID", name="mask")(
            Widening(name="mask_decoder")(x, valid)
        )
        mask = Activation(name="mask_activation")(mask, valid)
        mask = nn.Conv(1, (1, 1), kernel_init=small, bias_init=ones, name="mask_output")(mask)[
            ..., 0
        ]
        mask = _prelu(mask, self.param("mask_slopes", nn.initializers.constant(-0.25), (BINS,)))
        rest = Activation(name="complex_activation")(
            Widening(name="complex_decoder")(x, valid), valid
        )
        rest = nn.Conv(2, (1, 2), padding="VALID", kernel_init=zeros, name="complex_output")(rest)

        clean = (mask * noisy + jax.lax.complex(rest[..., 0], rest[..., 1])) * valid[..., None]
        spectrum = clean * magnitude(clean) ** (1 / _COMPRESSION - 1)
        waveform = centred_istft(spectrum, valid, _HOP, audio.shape[1])
        return Estimate(jnp.where(inside & (power > 0)[:, None], waveform, 0), clean, valid, gain)


class Activation(nn.Module):
    """Instance normalisation over the valid frames, then a PReLU for each channel."""

    @nn.compact
    def __call__(self, x: Maps, valid: Valid) -> Maps:
        shape, counted = x.shape[-1:], valid[..., None, None]
        count = jnp.maximum(counted.sum(axis=1, keepdims=True), 1) * x.shape[2]
        x = jnp.where(counted, x, 0)
        x = jnp.where(counted, x - x.sum(axis=(1, 2), keepdims=True) / count, 0)
        scale = jax.lax.rsqrt(jnp.square(x).sum(axis=(1, 2), keepdims=True) / count + 1e-5)
        x *= scale * self.param("scale", nn.initializers.ones, shape)
        x += self.param("bias", nn.initializers.zeros, shape)
        return _prelu(x, self.param("slopes", nn.initializers.constant(0.25), shape)) * counted


class DenseBlock(nn.Module):
    """Each layer sees all before it, the newest first, and looks twice as far into the past."""

    @nn.compact
    def __call__(self, x: Maps, valid: Valid) -> Maps:
        seen = [x]
        for number in range(1, _DENSE_LAYERS + 1):
            reach, joined = 2 ** (number - 1), jnp.concatenate(seen, axis=-1)
            padding, dilation = ((reach, 0), (1, 1)), (reach, 1)
            layer = nn.Conv(
                x.shape[-1], (2, 3), 1, padding, kernel_dilation=dilation, name=f"conv{number}"
            )
            seen.insert(0, Activation(name=f"activation{number}")(layer(joined), valid))
        return seen[0]


class Widening(nn.Module):
    """A dense block, then a sub-pixel step to twice the frequencies."""

    @nn.compact
    def __call__(self, x: Maps, valid: Valid) -> Maps:
        batch, frames, bins, width = x.shape
        x = nn.Conv(2 * width, (1, 3), name="sub_pixel")(DenseBlock(name="dense")(x, valid))
        return x.reshape(batch, frames, 2 * bins, width)


class Critic(nn.Module):
    """Guesses an estimate's PESQ, scaled to lie between 0 and 1, from compressed magnitudes."""

    width: int

    @nn.compact
    def __call__(
        self, clean: Spectra, estimate: Spectra, valid: Valid, rows: Rows = None
    ) -> Float[Array, " batch"]:
        def kernel(name: str, *shape: int) -> Array:
            return _spectrally_normed(self.param(name, nn.initializers.lecun_normal(), shape))

        def dense(x: Array, name: str, width: int) -> Array:
            bias = self.param(f"bias_{name}", nn.initializers.zeros, (width,))
            return x @ kernel(f"kernel_{name}", x.shape[-1], width) + bias

        x = jnp.stack([magnitude(clean), magnitude(estimate)], axis=-1) * valid[..., None, None]
        for number in range(4):
            weights = kernel(f"kernel_{number}", 4, 4, x.shape[-1], self.width << number)
            layout = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(
                x, weights, (2, 2), ((1, 2), (1, 1)), None, None, layout
            )
            valid = valid[:, ::2]
            x = Activation(name=f"activation_{number}")(x, valid)
        x = dense(
            x.max(axis=(1, 2), where=valid[..., None, None], initial=-1), "hidden", 4 * self.width
        )
        slopes = self.param("slopes", nn.initializers.constant(0.25), x.shape[-1:])
        x = dense(_prelu(Dropout(0.3)(x, rows), slopes), "output", 1)[:, 0]
        return nn.sigmoid(self.param("steepness", nn.initializers.ones, ()) * x)


def _prelu(x: Array, slopes: Array) -> Array:
    return jnp.where(x > 0, x, slopes * x)


def _spectrally_normed(kernel: Array) -> Array:
    """The power iteration starts afresh each time, so that it has no state to keep."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    gram, vector = jax.lax.stop_gradient(matrix.T @ matrix), jnp.ones(matrix.shape[1])
    for _ in range(_POWER_ITERATIONS):
        vector = gram @ vector
        vector /= jnp.linalg.norm(vector)
    return kernel / jnp.linalg.norm(matrix @ vector)
