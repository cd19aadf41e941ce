"""Whisper's encoder (Radford et al., 2022), on clips of their own length in place of 30 s."""

import dataclasses
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from serjax.core.config import Count
from serjax.core.errors import InputError
from serjax.models.basics import Linear, Table, gelu, valid_steps
from serjax.models.encoder import Encoder
from serjax.models.noise import Rows
from serjax.models.transformer import BlockConfig, Sequences
from serjax.models.waveform_front import Length

_HOP = 160
_DECADES = 8  # of power that are kept under a clip's peak


@dataclasses.dataclass(frozen=True)
class MelFrontConfig:
    mels: Count = 80
    width: Count = 384
    window: ClassVar[int] = 400

    def columns(self, samples: Length) -> Length:
        """Of the spectrogram. A clip shorter than one window is filled with zeros."""
        beyond = samples - self.window
        return (beyond * (beyond > 0) + self.window) // _HOP

    def frames(self, samples: Length) -> Length:
        return (self.columns(samples) + 1) // 2


@dataclasses.dataclass(frozen=True)
class WhisperConfig:
    """The defaults are Whisper tiny."""

    front: MelFrontConfig = dataclasses.field(default_factory=MelFrontConfig)
    block: BlockConfig = dataclasses.field(default_factory=lambda: BlockConfig(384, 6, 1536, True))
    layers: Count = 4
    positions: Count = 1500
    # Whisper takes any level. A recogniser sets a usual one, so that gain changes no score.
    normalize_waveform: ClassVar[bool] = True
    level: ClassVar[float] = 0.05


class MelFront(nn.Module):
    config: MelFrontConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, waveform: Float[Array, "batch sample"], lengths: Int[Array, " batch"]
    ) -> Sequences:
        config = self.config
        filters = self.param("mel", nn.initializers.ones, (config.window // 2 + 1, config.mels))
        power = _power(waveform.astype(jnp.float32), lengths, config)
        valid = valid_steps(config.columns(lengths), power.shape[1])[..., None]
        mel = jnp.matmul(power, jax.lax.stop_gradient(filters), precision="highest")
        x = jnp.log10(jnp.maximum(jnp.where(valid, mel, 0), 1e-10))
        x = jnp.maximum(x, x.max(axis=(1, 2), keepdims=True) - _DECADES) / 4 + 1
        for name, stride in (("first", 1), ("second", 2)):
            padded = jnp.pad(jnp.where(valid, x, 0), ((0, 0), (1, 1), (0, 0)))
            taps = [padded[:, tap : tap + x.shape[1] : stride] for tap in range(3)]
            x = gelu(Linear(config.width, self.dtype, name=name)(jnp.concatenate(taps, axis=2)))
        return x


class FlaxWhisperEncoder(Encoder):
    config: WhisperConfig

    def setup(self) -> None:
        super().setup()
        self.positions = Table((self.config.positions, self.config.block.width))

    @nn.nowrap
    def front_kind(self) -> type[nn.Module]:
        return MelFront

    def embed(self, frames: Sequences, lengths: Int[Array, " batch"], rows: Rows) -> Sequences:
        count, most = frames.shape[1], self.config.positions
        if isinstance(count, int) and count > most:
            raise InputError(f"this Whisper takes at most {most / 50:g} s at once")
        # An exported program cannot raise, so there a longer clip gives NaN.
        places = jnp.where(valid_steps(lengths, count), jnp.arange(count), 0)
        table = jax.lax.stop_gradient(self.positions())
        positions = jnp.take(table, places, axis=0, mode="fill", fill_value=np.nan)
        return (self.time_mask(frames, lengths, rows) + positions).astype(self.execution.dtype)


def _power(
    waveform: Float[Array, "batch sample"], lengths: Int[Array, " batch"], config: MelFrontConfig
) -> Float[Array, "batch column frequency"]:
    """Centred frames, with each clip reflected at its own two ends."""
    size, columns = config.window, config.columns(waveform.shape[1])
    waveform = jnp.where(valid_steps(lengths, waveform.shape[1]), waveform, 0)
    last = jnp.maximum(lengths, size)[:, None] - 1
    places = jnp.abs(jnp.arange((columns + 2) * _HOP) - size // 2)
    places = jnp.abs(last - jnp.abs(last - places))
    hops = jnp.take_along_axis(waveform, places, axis=1, mode="fill", fill_value=0)
    hops = hops.reshape(waveform.shape[0], columns + 2, _HOP)
    frames = jnp.concatenate([hops[:, i : i + columns] for i in range(3)], axis=2)[..., :size]
    spectrum = jnp.fft.rfft(frames * np.hanning(size + 1)[:-1].astype(np.float32))
    return spectrum.real**2 + spectrum.imag**2
