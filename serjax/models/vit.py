"""The Vision Transformer (Dosovitskiy et al., 2021). DINOv2 has the same architecture."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from serjax.core.config import Count
from serjax.models.basics import LayerNorm, Linear, Table
from serjax.models.transformer import Block, BlockConfig, Execution, Sequences

Colour = tuple[float, float, float]


@dataclasses.dataclass(frozen=True)
class VitConfig:
    """The defaults are ViT-Base/16."""

    block: BlockConfig = dataclasses.field(
        default_factory=functools.partial(BlockConfig, pre_norm=True, norm_epsilon=1e-12)
    )
    layers: Count = 12
    patch: Count = 16
    pixels: Count = 224
    mean: Colour = (0.5, 0.5, 0.5)
    deviation: Colour = (0.5, 0.5, 0.5)

    def __post_init__(self) -> None:
        if self.pixels % self.patch:
            raise ValueError(f"patches of {self.patch} do not divide {self.pixels} pixels")

    @property
    def side(self) -> int:
        """In patches."""
        return self.pixels // self.patch


class VitOutput(NamedTuple):
    """The class token comes first, then the patches row by row."""

    last_hidden_state: Sequences  # after the closing norm
    hidden_states: tuple[Sequences, ...]  # what enters the first block, then what leaves each


class FlaxVit(nn.Module):
    config: VitConfig
    execution: Execution = Execution()

    @nn.compact
    def __call__(self, pictures: UInt8[Array, "batch height width 3"]) -> VitOutput:
        """Takes square RGB pictures of any size, and draws nothing at random."""
        config, execution = self.config, self.execution
        width, lengths = config.block.width, jnp.full(len(pictures), config.side**2 + 1)
        patches = Linear(width, execution.dtype, name="patches")(_patches(pictures, config))
        first = jnp.broadcast_to(Table((1, 1, width), name="first")(), (len(pictures), 1, width))
        positions = Table((config.side**2 + 1, width), name="positions")()
        states: list[Any] = [jnp.concatenate([first, patches], axis=1) + positions]
        block = nn.remat(Block) if execution.remat else Block
        for number in range(config.layers):
            layer = block(config.block, execution, name=f"block_{number}")
            states.append(layer(states[-1].astype(execution.dtype), lengths, None))
        last = LayerNorm(config.block.norm_epsilon, name="norm")(states[-1])
        return VitOutput(last, tuple(states))


def _patches(pictures: Array, config: VitConfig) -> Float[Array, "batch patch values"]:
    batch, side, patch = len(pictures), config.side, config.patch
    x = jax.image.resize(pictures / 255, (batch, config.pixels, config.pixels, 3), "cubic")
    x = (x - jnp.array(config.mean)) / jnp.array(config.deviation)
    return x.reshape(batch, side, patch, side, patch * 3).swapaxes(2, 3).reshape(batch, side**2, -1)
