"""HuBERT (Hsu et al., 2021). wav2vec 2.0 has the same architecture."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from serjax.core.config import Count
from serjax.models.basics import LayerNorm, Linear, valid_steps
from serjax.models.noise import Dropout, Rows, TimeMask
from serjax.models.positions import PositionalConvolution
from serjax.models.transformer import Block, BlockConfig, Execution, Sequences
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

    def __post_init__(self) -> None:
        groups, width = self.position_groups, self.block.width
        if width % groups:
            raise ValueError(f"{groups} position groups do not divide a width of {width}")


class EncoderOutput(NamedTuple):
    """Frames past a clip's length are zero."""

    last_hidden_state: Sequences  # after a pre-norm encoder's closing norm
    hidden_states: tuple[Sequences, ...]  # what enters the first block, then what leaves each
    lengths: Int[Array, " batch"]


class FlaxHubert(nn.Module):
    config: HubertConfig
    execution: Execution = Execution()

    def setup(self) -> None:
        config, execution = self.config, self.execution
        width, epsilon = config.block.width, config.block.norm_epsilon
        recomputed = nn.remat if execution.remat else lambda module: module
        self.front = recomputed(WaveformFront)(config.front, execution.dtype)
        self.projection_norm = LayerNorm(epsilon)
        self.projection = Linear(width, execution.dtype)
        self.time_mask = TimeMask(execution.time_mask, execution.time_mask_frames)
        self.positions = PositionalConvolution(config.position_taps, config.position_groups)
        self.norm = LayerNorm(epsilon)
        self.dropout = Dropout(execution.dropout)
        self.block = [recomputed(Block)(config.block, execution) for _ in range(config.layers)]

    def __call__(
        self,
        waveform: Float[Array, "batch sample"],
        lengths: Int[Array, " batch"] | None = None,
        rows: Rows = None,
    ) -> EncoderOutput:
        """Encodes 16 kHz waveforms, already normalised as the checkpoint wants.

        To train, pass `rows` (`jnp.arange(batch)` on one device) and a `dropout` key.
        """
        if waveform.ndim != 2:
            raise ValueError(f"expected a waveform of (batch, samples), not {waveform.shape}")
        if lengths is None:
            lengths = jnp.full(len(waveform), waveform.shape[1])
        return self.contextualise(*self.frame(waveform, jnp.asarray(lengths)), rows)

    def frame(
        self, waveform: Float[Array, "batch sample"], lengths: Int[Array, " batch"]
    ) -> tuple[Sequences, Int[Array, " batch"]]:
        """The convolutional front alone. It draws nothing at random, so it can be cached."""
        return self.front(waveform, lengths), self.config.front.frames(lengths)

    def contextualise(
        self, frames: Sequences, lengths: Int[Array, " batch"], rows: Rows = None
    ) -> EncoderOutput:
        """Everything after the convolutional front."""
        config = self.config
        valid = valid_steps(lengths, frames.shape[1])[..., None]
        x = jnp.where(valid, frames, 0)
        x = self.projection(self.projection_norm(x) if config.projection_norm else x)
        x = jnp.where(valid, self.time_mask(self.dropout(x, rows), lengths, rows), 0)
        x = x + self.positions(x)
        states = [self.dropout(x if config.block.pre_norm else self.norm(x), rows)]
        for block in self.block:
            x = block(states[-1], lengths, rows)
            if rows is not None and self.execution.layer_drop:
                # One draw for the whole global batch, as in the original.
                dropped = jax.random.bernoulli(self.make_rng("dropout"), self.execution.layer_drop)
                x = jnp.where(dropped, states[-1], x)
            states.append(x)
        last = self.norm(states[-1]) if config.block.pre_norm else states[-1]
        hidden = tuple(jnp.where(valid, state, 0) for state in states)
        return EncoderOutput(jnp.where(valid, last, 0), hidden, lengths)
