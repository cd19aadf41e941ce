"""One verdict from any set of modalities, of which some may be missing."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from serjax.core.config import Count, Probability, Section
from serjax.models.basics import layer_norm, masked_mean
from serjax.models.noise import Dropout, Rows

CALIBRATION = "calibration"  # the collection that validation speakers set

Logits = Float[Array, "batch label"]


class Opinion(NamedTuple):
    """What one modality makes of each example."""

    features: Float[Array, "batch width"]
    logits: Logits
    # What other modalities can attend to. Without them, it is the features as one step.
    steps: Float[Array, "batch step width"] | None = None
    valid: Bool[Array, "batch step"] | None = None


@dataclasses.dataclass(frozen=True)
class FusionConfig(Section):
    kind: Literal["max", "mean", "product", "learned", "weighted", "features", "attention"] = (
        "learned"
    )
    hidden: Count = 64  # features and attention
    modality_dropout: Probability = 0.15  # features and attention
    heads: Count = 4  # attention

    def __post_init__(self) -> None:
        if self.kind == "attention" and self.hidden % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.hidden}")

    @property
    def is_early(self) -> bool:
        """Whether it has layers, which train with the modalities."""
        return self.kind in ("features", "attention")

    @property
    def is_fitted(self) -> bool:
        """Whether validation speakers set its weights."""
        return self.kind in ("learned", "weighted")


class Fusion(nn.Module):
    config: FusionConfig

    @nn.compact
    def __call__(
        self, opinions: Mapping[str, Opinion], present: Bool[Array, "batch modality"], rows: Rows
    ) -> Logits:
        """An example that lacks every modality is judged as if it had them all."""
        kind, present = self.config.kind, present | ~present.any(axis=1, keepdims=True)
        if self.config.is_early:
            hidden = Dropout(self.config.modality_dropout)(jnp.ones(present.shape), rows) == 0
            kept = present & (~hidden | (hidden | ~present).all(axis=1, keepdims=True))
            return (self._from_features if kind == "features" else self._attending)(opinions, kept)
        logs = jax.nn.log_softmax(jnp.stack([x.logits for x in opinions.values()], axis=1))
        if kind == "max":  # the thesis's; the softmax that follows makes it a distribution
            return jnp.max(logs, axis=1, where=present[..., None], initial=-jnp.inf)
        if kind == "weighted":  # the cocktail-party paper's late fusion
            shares = self.variable(CALIBRATION, "shares", jnp.ones, len(opinions)).value
            logs += jnp.log(shares)[:, None]
        if kind in ("mean", "weighted"):
            return jax.nn.logsumexp(logs, axis=1, where=present[..., None])
        powers = jnp.ones(len(opinions))
        if kind == "learned":
            # A weighted product. In a weighted mean, modalities that each know a different half
            # are as likely under any weights, so noise would choose them.
            learned = self.variable(CALIBRATION, "weights", jnp.ones, len(opinions)).value
            powers = jnp.where(present.sum(axis=1, keepdims=True) > 1, learned, 1)
        return jnp.sum(logs * powers[..., None], axis=1, where=present[..., None])

    @nn.nowrap
    def _from_features(
        self, opinions: Mapping[str, Opinion], kept: Bool[Array, "batch modality"]
    ) -> Logits:
        """A layer on all the features, whose logits are added to the modalities' own."""
        hidden, logits = jnp.zeros(()), jnp.zeros(())
        for (name, opinion), counts in zip(opinions.items(), kept.T[..., None], strict=True):
            # Normalised twice, so that neither a modality's scale nor its width decides its say.
            part = nn.Dense(self.config.hidden, name=name)(layer_norm(opinion.features))
            hidden += jnp.where(counts, layer_norm(part), 0)
            logits += jnp.where(counts, opinion.logits, 0)
        classifier = nn.Dense(logits.shape[1], kernel_init=nn.initializers.zeros)
        return logits + classifier(nn.relu(hidden))

    @nn.nowrap
    def _attending(
        self, opinions: Mapping[str, Opinion], kept: Bool[Array, "batch modality"]
    ) -> Logits:
        """The paper's early fusion: each modality's steps attend to those of the others.

        The result corrects the mean of their own logits. So a lone modality, with nothing to
        attend to, gives its own opinion unchanged.
        """
        config, steps, valid = self.config, [], []
        for (name, opinion), counts in zip(opinions.items(), kept.T[..., None], strict=True):
            x = opinion.features[:, None] if opinion.steps is None else opinion.steps
            steps.append(layer_norm(nn.Dense(config.hidden, name=name)(layer_norm(x))))
            valid.append(counts & (True if opinion.valid is None else opinion.valid))
        pooled = []
        for own, name in enumerate(opinions):
            keys, mask = (jnp.concatenate(x[:own] + x[own + 1 :], axis=1) for x in (steps, valid))
            attend = nn.MultiHeadAttention(config.heads, name=f"{name}_attention")
            joint = steps[own] + attend(steps[own], keys, mask=mask[:, None, None])
            pooled.append(masked_mean(nn.relu(layer_norm(joint)), valid[own]))
        logits, count = jnp.stack([x.logits for x in opinions.values()], 1), kept.sum(axis=1)
        classifier = nn.Dense(logits.shape[2], kernel_init=nn.initializers.zeros)
        correction = classifier(jnp.concatenate(pooled, axis=1) / config.hidden**0.5)
        return masked_mean(logits, kept) + jnp.where(count[:, None] > 1, correction, 0)
