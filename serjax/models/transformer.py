"""The transformer block that the encoders share."""

import dataclasses
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from serjax.core.config import Count, Probability, Section
from serjax.models.basics import LayerNorm, Linear, gelu, valid_steps
from serjax.models.noise import Dropout, Rows

Sequences = Float[Array, "batch time width"]
Heads = Float[Array, "batch time head size"]
PositionBias = Float[Array, "head time time"] | None


@dataclasses.dataclass(frozen=True)
class BlockConfig:
    width: Count = 768
    heads: Count = 12
    mlp_width: Count = 3072
    pre_norm: bool = False
    norm_epsilon: float = 1e-5

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")


@dataclasses.dataclass(frozen=True)
class Execution(Section):
    """How a model runs. Nothing here changes its parameters."""

    dtype: Literal["float32", "bfloat16"] = "float32"
    attention: Literal["auto", "xla", "cudnn"] = "auto"
    remat: bool = False
    dropout: Probability = 0.1
    attention_dropout: Probability = 0.0
    layer_drop: Probability = 0.0
    time_mask: Probability = 0.05
    time_mask_frames: Count = 10

    def __post_init__(self) -> None:
        if self.attention == "cudnn" and (self.dtype != "bfloat16" or self.attention_dropout):
            raise ValueError("cuDNN attention needs dtype=bfloat16 and attention_dropout=0")

    def uses_cudnn(self, head_size: int, training: bool) -> bool:
        """cuDNN's fused attention takes bfloat16 on Ampere or later, and has no dropout here."""
        if training and self.attention_dropout:
            return False
        if self.attention != "auto":
            return self.attention == "cudnn"
        device = jax.local_devices()[0]
        return (
            self.dtype == "bfloat16"
            and head_size % 8 == 0
            and head_size <= 128
            and "cuda" in device.client.platform_version.lower()
            and float(device.compute_capability) >= 8
        )


class SelfAttention(nn.Module):
    heads: int
    execution: Execution

    @nn.compact
    def __call__(
        self, x: Sequences, lengths: Int[Array, " batch"], rows: Rows, bias: PositionBias = None
    ) -> Sequences:
        width, dtype = x.shape[-1], self.execution.dtype
        query, key, value = (
            Linear(width, dtype, name=name)(x).reshape(*x.shape[:2], self.heads, -1)
            for name in ("query", "key", "value")
        )
        # The softmax ignores what all keys share. Trained keys share a lot, and removing it
        # keeps the logits small enough to be rounded well.
        key = key - key[:, :1]
        if bias is not None:
            mixed = self._attend(query, key, value, lengths, rows, self._gates(x) * bias)
        elif self.execution.uses_cudnn(query.shape[-1], training=rows is not None):
            mixed = jax.nn.dot_product_attention(
                query, key, value, key_value_seq_lengths=lengths, implementation="cudnn"
            )
        else:
            mixed = self._attend(query, key, value, lengths, rows)
        return Linear(width, dtype, name="output")(mixed.reshape(x.shape))

    @nn.nowrap
    def _gates(self, x: Sequences) -> Float[Array, "batch head time 1"]:
        """How much each frame heeds the position bias, as in WavLM."""
        by_head = x.reshape(*x.shape[:2], self.heads, -1)
        logits = Linear(8, name="gate")(by_head).reshape(*by_head.shape[:3], 2, 4).sum(axis=-1)
        update, reset = jnp.moveaxis(jax.nn.sigmoid(logits), -1, 0)
        scale = self.param("gate_scale", nn.initializers.ones, (self.heads,))
        return (update * (reset * scale - 1) + 2).swapaxes(1, 2)[..., None]

    @nn.nowrap
    def _attend(
        self,
        query: Heads,
        key: Heads,
        value: Heads,
        lengths: Int[Array, " batch"],
        rows: Rows,
        bias: Float[Array, "batch head time time"] | float = 0,
    ) -> Heads:
        query, key, value = (
            x.swapaxes(1, 2) for x in (query * query.shape[-1] ** -0.5, key, value)
        )
        logits = jnp.matmul(query, key.swapaxes(2, 3), preferred_element_type=jnp.float32)
        logits += jnp.where(valid_steps(lengths, key.shape[2]), 0, -1e30)[:, None, None] + bias
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
        kept = Dropout(self.execution.attention_dropout)(weights, rows)
        # Dividing after the product touches a far smaller array than a softmax does.
        mixed = jnp.matmul(kept.astype(value.dtype), value) / weights.sum(-1, keepdims=True)
        return mixed.astype(value.dtype).swapaxes(1, 2)


class Block(nn.Module):
    config: BlockConfig
    execution: Execution

    @nn.compact
    def __call__(
        self, x: Sequences, lengths: Int[Array, " batch"], rows: Rows, bias: PositionBias = None
    ) -> Sequences:
        config, execution = self.config, self.execution
        dropout = Dropout(execution.dropout)

        def attention(x: Sequences) -> Sequences:
            return SelfAttention(config.heads, execution, name="attention")(x, lengths, rows, bias)

        def mlp(x: Sequences) -> Sequences:
            hidden = gelu(Linear(config.mlp_width, execution.dtype, name="expand")(x))
            return Linear(config.width, execution.dtype, name="contract")(hidden)

        for branch, name in ((attention, "attention_norm"), (mlp, "mlp_norm")):
            norm = LayerNorm(config.norm_epsilon, name=name)
            if config.pre_norm:
                x = x + dropout(branch(norm(x)), rows)
            else:
                x = norm(x + dropout(branch(x), rows))
        return x
