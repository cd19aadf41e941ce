"""What all speech encoders share: a convolutional front, then a stack of transformer blocks."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from serjax.models.basics import LayerNorm, valid_steps
from serjax.models.noise import Dropout, Rows, TimeMask
from serjax.models.transformer import Block, BlockConfig, Execution, PositionBias, Sequences


class EncoderOutput(NamedTuple):
    """Frames past a clip's length are zero."""

    last_hidden_state: Sequences  # after a pre-norm encoder's closing norm
    hidden_states: tuple[Sequences, ...]  # what enters the first block, then what leaves each
    lengths: Int[Array, " batch"]


class Encoder(nn.Module):
    """A subclass brings `front_kind` and `embed`.

    Its config has `front` (with `frames`), `block`, `layers`, `normalize_waveform` and `level`.
    """

    config: Any
    execution: Execution = Execution()

    def setup(self) -> None:
        config, execution = self.config, self.execution
        recomputed = nn.remat if execution.remat else lambda module: module
        self.front = recomputed(self.front_kind())(config.front, execution.dtype)
        self.time_mask = TimeMask(execution.time_mask, execution.time_mask_frames)
        self.norm = LayerNorm(config.block.norm_epsilon)
        self.dropout = Dropout(execution.dropout)
        self.block = [recomputed(Block)(config.block, execution) for _ in range(config.layers)]

    @nn.nowrap
    def front_kind(self) -> type[nn.Module]:
        raise NotImplementedError

    def embed(self, frames: Sequences, lengths: Int[Array, " batch"], rows: Rows) -> Sequences:
        """The frames at the blocks' width, with their positions added."""
        raise NotImplementedError

    def position_bias(self, frames: int) -> PositionBias:
        return None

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
        pre_norm, bias = self.config.block.pre_norm, self.position_bias(frames.shape[1])
        valid = valid_steps(lengths, frames.shape[1])[..., None]
        x = self.embed(jnp.where(valid, frames, 0), lengths, rows)
        states = [self.dropout(x if pre_norm else self.norm(x), rows)]
        for block in self.block:
            if rows is None and not self.execution.remat and not self.is_initializing():
                x = _infer(block.config, self.execution, block.variables, states[-1], lengths, bias)
            else:
                x = block(states[-1], lengths, rows, bias)
            if rows is not None and self.execution.layer_drop:
                # One draw for the whole global batch, as in the original.
                dropped = jax.random.bernoulli(self.make_rng("dropout"), self.execution.layer_drop)
                x = jnp.where(dropped, states[-1], x)
            states.append(x)
        last = self.norm(states[-1]) if pre_norm else states[-1]
        hidden = tuple(jnp.where(valid, state, 0) for state in states)
        return EncoderOutput(jnp.where(valid, last, 0), hidden, lengths)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _infer(
    config: BlockConfig,
    execution: Execution,
    variables: Any,
    x: Sequences,
    lengths: Int[Array, " batch"],
    bias: PositionBias,
) -> Any:
    """One trace serves every block. Tracing each would take much of a short command's time."""
    return Block(config, execution, parent=None).apply(variables, x, lengths, None, bias)
