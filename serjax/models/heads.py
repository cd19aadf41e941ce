"""Heads: from an encoder's frames to one score a label.

A head's `summarise` has no parameters, so a frozen encoder's cache holds its result.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array, Bool, Float, Int, Shaped

from serjax.core.config import Count, Probability, Section
from serjax.core.errors import InputError
from serjax.models.basics import layer_norm, masked_mean, valid_steps
from serjax.models.encoder import EncoderOutput
from serjax.models.fusion import Opinion
from serjax.models.noise import Dropout, Rows

Lengths = Int[Array, " batch"]
Moments = Float[Array, "batch segment moment layer width"]
Total = Callable[[Any], Any]  # sums a tree over the devices that share a batch

_HIDDEN_PACE = 4  # how much faster than the classifier the hidden layer learns


@dataclasses.dataclass(frozen=True)
class HeadConfig(Section):
    kind: Literal["attentive", "linear", "bilstm"] = "attentive"
    dropout: Probability = 0.0
    first_layer: Annotated[int, pydantic.Field(ge=0)] = 0  # attentive and linear
    segment_frames: Count = 16  # attentive
    views: Count = 1  # attentive: learned attentions, beside the plain average
    hidden: Count = 256  # attentive
    units: Count = 60  # bilstm, in each direction


class RunningStandardiser(nn.Module):
    """Batch normalisation that always uses its running statistics.

    Batches hold clips of like length, so their own statistics would be biased, and would tie a
    clip's score to its neighbours.
    """

    memory: int = 512  # examples
    epsilon: float = 1e-4

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch ..."], lengths: Lengths, total: Total | None
    ) -> tuple[Float[Array, "batch ..."], Float[Array, "..."]]:
        """Standard scores, and the mean. `total` updates the statistics; empty rows are padding."""
        count = self.variable("statistics", "count", jnp.zeros, ())
        mean = self.variable("statistics", "mean", jnp.zeros, x.shape[1:])
        variance = self.variable("statistics", "variance", jnp.ones, x.shape[1:])
        if total is not None:
            real = (lengths > 0).reshape(-1, *[1] * (x.ndim - 1))
            values = jax.lax.stop_gradient(x)
            added, shift = total((real.sum(), jnp.sum(values - mean.value, 0, where=real)))
            before = jnp.minimum(count.value, self.memory)
            count.value = before + added
            divisor = jnp.maximum(count.value, 1)
            mean.value += shift / divisor
            spread = total(jnp.sum(jnp.square(values - mean.value), 0, where=real))
            spread += before * (variance.value + jnp.square(shift / divisor))
            variance.value = spread / divisor
        return (x - mean.value) * jax.lax.rsqrt(variance.value + self.epsilon), mean.value


class AttentiveHead(nn.Module):
    """A learned mix of layers, with attentive statistics pooling (Okabe et al., 2018).

    The logits add two paths. One is linear in each layer's pooled statistics: with no attention
    and an even mix, it is a linear probe on all layers. The other passes each segment of the
    summed layers through a hidden layer before pooling, so that a brief event can count.
    """

    config: HeadConfig
    labels: int

    @nn.nowrap
    def summarise(self, encoded: EncoderOutput) -> tuple[Moments, Lengths]:
        """The mean and deviation of each layer in equal segments: all that pooling needs."""
        frames, span = encoded.last_hidden_state.shape[1], self.config.segment_frames
        counts = -(-encoded.lengths // span)
        segment = jnp.arange(frames) * counts[:, None] // jnp.maximum(encoded.lengths, 1)[:, None]
        member = jax.nn.one_hot(segment, -(-frames // span), axis=1)
        member *= valid_steps(encoded.lengths, frames)[:, None]
        return _moments(encoded, member, self.config.first_layer), counts

    @nn.compact
    def __call__(
        self, moments: Moments, lengths: Lengths, rows: Rows, total: Total | None
    ) -> Opinion:
        batch, segments, _, layers, width = moments.shape
        valid = valid_steps(lengths, segments)
        moments = jnp.where(valid[..., None, None, None], moments, 0)
        means, deviations = (moments[:, :, i].reshape(batch, segments, -1) for i in range(2))

        query = self.param(
            "query", nn.initializers.normal(0.1), (layers * width, self.config.views)
        )
        scores = (means @ query).swapaxes(1, 2) / math.sqrt(layers * width)
        scores = jnp.pad(scores, ((0, 0), (1, 0), (0, 0)))
        attention = jax.nn.softmax(jnp.where(valid[:, None], scores, -1e30))
        pooled = _pool(attention, means, deviations).reshape(batch, -1, layers, width)

        mix = jax.nn.softmax(self.param("layer_mix", nn.initializers.zeros, (layers,)))[:, None]
        standard, typical = RunningStandardiser()(pooled, lengths, total)

        gains = mix / (typical[1] + 1e-3)  # over the typical deviation within a clip
        mixed = sum((moments[:, :, 0, i] - typical[0, i]) * gains[i] for i in range(layers))
        hidden = nn.Dense(self.config.hidden, kernel_init=nn.initializers.normal(1 / _HIDDEN_PACE))
        events = attention.mean(axis=1, keepdims=True) @ nn.relu(
            hidden(mixed * _HIDDEN_PACE / math.sqrt(width))
        )
        paths = [x.reshape(batch, -1) for x in (standard * mix * layers, events)]
        # The scaling makes one learning rate suit encoders of any width and depth.
        features = jnp.concatenate([x / math.sqrt(x.shape[1]) for x in paths], axis=1)
        features = Dropout(self.config.dropout)(features, rows)
        logits = nn.Dense(self.labels, kernel_init=nn.initializers.zeros)(features)
        return Opinion(features, logits, jnp.asarray(mixed), valid)


class LinearHead(nn.Module):
    """A linear probe on each layer's mean and deviation over the clip."""

    config: HeadConfig
    labels: int

    @nn.nowrap
    def summarise(self, encoded: EncoderOutput) -> tuple[Moments, Lengths]:
        valid = valid_steps(encoded.lengths, encoded.last_hidden_state.shape[1])
        moments = _moments(encoded, valid[:, None], self.config.first_layer)
        return moments, jnp.minimum(encoded.lengths, 1)

    @nn.compact
    def __call__(
        self, moments: Moments, lengths: Lengths, rows: Rows, total: Total | None
    ) -> Opinion:
        values, dropout = moments[:, 0], self.config.dropout
        return probe_opinion(values, lengths > 0, self.labels, dropout, rows, total)


def probe_opinion(
    values: Float[Array, "batch moment token width"],
    found: Bool[Array, " batch"],
    labels: int,
    dropout: float,
    rows: Rows,
    total: Total | None,
) -> Opinion:
    """A linear layer on standard scores. It belongs to the module that calls it."""
    batch, _, tokens, _ = values.shape
    pooled = jnp.where(found[:, None], values.reshape(batch, -1), 0)
    standard = Dropout(dropout)(RunningStandardiser()(pooled, found, total)[0], rows)
    features = standard / math.sqrt(pooled.shape[1])
    logits = nn.Dense(labels, kernel_init=nn.initializers.zeros)(features)
    steps = standard.reshape(values.shape).swapaxes(1, 2).reshape(batch, tokens, -1)
    return Opinion(features, logits, steps, jnp.ones((batch, tokens), bool))


def _moments(
    encoded: EncoderOutput, member: Shaped[Array, "batch segment time"], first_layer: int
) -> Moments:
    if not (states := encoded.hidden_states[first_layer:]):
        last = len(encoded.hidden_states) - 1
        raise InputError(f"head.first_layer={first_layer}: the encoder's last layer is {last}")
    weights = member / jnp.maximum(member.sum(-1, keepdims=True), 1)
    return jnp.stack([_pool(weights, layer_norm(x.astype(jnp.float32)), 0) for x in states], axis=3)


def _pool(
    weights: Float[Array, "batch group time"],
    means: Float[Array, "batch time width"],
    deviations: Float[Array, "batch time width"] | float,
) -> Float[Array, "batch group moment width"]:
    """The weighted mean and deviation of parts that each have their own."""
    mean = jnp.matmul(weights, means, precision="highest")
    power = jnp.matmul(weights, jnp.square(means) + jnp.square(deviations), precision="highest")
    return jnp.stack([mean, jnp.sqrt(jnp.maximum(power - jnp.square(mean), 0) + 1e-5)], axis=2)


class BiLstmHead(nn.Module):
    """The cocktail-party paper's head (section 4.1): a BiLSTM on the last layer, averaged."""

    config: HeadConfig
    labels: int

    @nn.nowrap
    def summarise(self, encoded: EncoderOutput) -> tuple[Float[Array, "batch time width"], Lengths]:
        return layer_norm(encoded.last_hidden_state.astype(jnp.float32)), encoded.lengths

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch time width"], lengths: Lengths, rows: Rows, total: Total | None
    ) -> Opinion:
        config, valid = self.config, valid_steps(lengths, x.shape[1])
        return bilstm_opinion(x, valid, config.units, self.labels, config.dropout, rows)


def bilstm_opinion(
    x: Float[Array, "batch time width"],
    valid: Bool[Array, "batch time"],
    units: int,
    labels: int,
    dropout: float,
    rows: Rows,
) -> Opinion:
    """It belongs to the module that calls it. A gap is read as zeros, and is not averaged."""
    x = Dropout(dropout)(jnp.where(valid[..., None], x, 0), rows)
    lengths = jnp.max(valid * jnp.arange(1, x.shape[1] + 1), axis=1)
    forward, backward = (nn.RNN(nn.OptimizedLSTMCell(units)) for _ in range(2))
    states: Any = nn.Bidirectional(forward, backward)(x, seq_lengths=lengths)
    mean = masked_mean(states, valid)
    return Opinion(mean, nn.Dense(labels)(mean), states, valid)


Head = AttentiveHead | LinearHead | BiLstmHead
HEADS = {"attentive": AttentiveHead, "linear": LinearHead, "bilstm": BiLstmHead}
