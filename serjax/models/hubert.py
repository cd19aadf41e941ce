"""HuBERT (Hsu et al., 2021). wav2vec 2.0 has the same architecture."""

import dataclasses
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from serjax.core.config import Count
from serjax.models.basics import LayerNorm, Linear, valid_steps
from serjax.models.encoder import Encoder
from serjax.models.noise import Rows
from serjax.models.positions import PositionalConvolution
from serjax.models.transformer import BlockConfig, Sequences
from serjax.models.waveform_front import FrontConfig, WaveformFront


@dataclasses.dataclass(frozen=True)
class HubertConfig:
    """The defaults are HuBERT base."""

    front: FrontConfig = dataclasses.field(default_factory=FrontConfig)
    block: BlockConfig = dataclasses.field(default_factory=BlockConfig)
    layers: Count = 12
    projection_norm: bool = True
    position_taps: Count = 128
    position_groups: Count = 16
    normalize_waveform: bool = True
    level: ClassVar[float] = 1  # the deviation of a normalised waveform

    def __post_init__(self) -> None:
        groups, width = self.position_groups, self.block.width
        if width % groups:
            raise ValueError(f"{groups} position groups do not divide a width of {width}")


class FlaxHubert(Encoder):
    config: HubertConfig

    def setup(self) -> None:
        super().setup()
        config = self.config
        self.projection_norm = LayerNorm(config.block.norm_epsilon)
        self.projection = Linear(config.block.width, self.execution.dtype)
        self.positions = PositionalConvolution(config.position_taps, config.position_groups)

    @nn.nowrap
    def front_kind(self) -> type[nn.Module]:
        return WaveformFront

    def embed(self, frames: Sequences, lengths: Int[Array, " batch"], rows: Rows) -> Sequences:
        x = self.projection(self.projection_norm(frames) if self.config.projection_norm else frames)
        x = self.time_mask(self.dropout(x, rows), lengths, rows)
        x = jnp.where(valid_steps(lengths, x.shape[1])[..., None], x, 0)
        return x + self.positions(x)
