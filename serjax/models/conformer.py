"""The conformer block (Gulati et al., 2020) as CMGAN has it, on many sequences of each example."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array, Bool, Float

from serjax.models.basics import LayerNorm
from serjax.models.heads import Total
from serjax.models.noise import Dropout, Rows
from serjax.models.tcn import MaskedBatchNorm, Steps, scaled_normal

Sequences = Float[Array, "batch sequence step width"]
Valid = Bool[Array, "batch sequence step"]

_FARTHEST = 512  # steps; greater distances share its embedding
_TAPS = 31
_EPSILON = 1e-5


class Conformer(nn.Module):
    heads: int
    dropout: float
    total: Total | None

    @nn.compact
    def __call__(self, x: Sequences, valid: Valid, rows: Rows) -> Sequences:
        width, dropout = x.shape[-1], Dropout(self.dropout)

        def normed(name: str) -> Sequences:
            return LayerNorm(_EPSILON, name=f"{name}_norm")(x)

        def feed_forward(name: str) -> Sequences:
            hidden = nn.swish(nn.Dense(4 * width, name=f"{name}_expand")(normed(name)))
            return dropout(nn.Dense(width, name=f"{name}_contract")(dropout(hidden, rows)), rows)

        x += feed_forward("ff1") / 2
        x += dropout(
            RelativeAttention(self.heads, name="attention")(normed("attention"), valid), rows
        )
        gated = nn.glu(nn.Dense(4 * width, name="conv_expand")(normed("conv")))
        flat, counted = gated.reshape(-1, *gated.shape[2:]), valid.reshape(-1, valid.shape[2])
        flat = LongDepthwise(name="depthwise")(jnp.where(counted[..., None], flat, 0))
        flat = nn.swish(MaskedBatchNorm(self.total, name="batch_norm")(flat, counted))
        x += nn.Dense(width, name="conv_contract")(flat).reshape(x.shape)
        x += feed_forward("ff2") / 2
        return normed("post")


class LongDepthwise(nn.Module):
    """A centred convolution of each feature. With so many taps, an FFT is several times faster."""

    @nn.compact
    def __call__(self, x: Steps) -> Steps:
        _, steps, width = x.shape
        kernel = self.param("kernel", scaled_normal(1), (_TAPS, width))
        size = scipy.fft.next_fast_len(steps + _TAPS, real=True)
        product = jnp.fft.rfft(x.swapaxes(1, 2), size) * jnp.fft.rfft(kernel[::-1].T, size)
        centred = jnp.fft.irfft(product, size)[..., _TAPS // 2 :][..., :steps]
        return centred.swapaxes(1, 2) + self.param("bias", nn.initializers.zeros, (width,))


class RelativeAttention(nn.Module):
    """Each query also meets an embedding of its distance from the key (Shaw et al., 2018)."""

    heads: int

    @nn.compact
    def __call__(self, x: Sequences, valid: Valid) -> Sequences:
        steps, width = x.shape[2:]
        size = width // self.heads
        table = self.param("distances", nn.initializers.normal(1), (2 * _FARTHEST + 1, size))
        near = table[
            np.clip(np.arange(steps - 1, -steps - 1, -1), -_FARTHEST, _FARTHEST) + _FARTHEST
        ]
        queries = nn.Dense(width, use_bias=False, name="query")(x) * size**-0.5
        keys, values = jnp.split(nn.Dense(2 * width, use_bias=False, name="key_value")(x), 2, -1)

        def attend(sequence: tuple[Array, ...]) -> Float[Array, "head step size"]:
            query, key, value, counted = sequence
            # Rows of one step fewer shift each query's distances into line with the keys.
            shifted = (query @ near.T).reshape(self.heads, -1)[:, steps - 1 : -1]
            relative = shifted.reshape(self.heads, steps, -1)[..., :steps]
            logits = query @ key.swapaxes(1, 2) + relative + jnp.where(counted, 0, -1e30)
            weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
            return weights @ value / weights.sum(-1, keepdims=True)

        by_head = [
            y.reshape(-1, steps, self.heads, size).swapaxes(1, 2) for y in (queries, keys, values)
        ]
        # All sequences at once would take gigabytes for a few seconds of sound.
        logits_at_once = 1 << (19 if jax.default_backend() == "cpu" else 27)
        mixed = jax.lax.map(
            jax.checkpoint(attend),
            (*by_head, valid.reshape(-1, steps)),
            batch_size=max(logits_at_once // (self.heads * steps**2), 1),
        )
        return nn.Dense(width, name="output")(mixed.swapaxes(1, 2).reshape(x.shape))
