"""One verdict from any set of modalities, of which some may be missing."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from serjax.core.config import Count, Probability, Section
from serjax.models.basics import layer_norm
from serjax.models.noise import Dropout, Rows

CALIBRATION = "calibration"  # the collection that validation speakers set

Logits = Float[Array, "batch label"]


class Opinion(NamedTuple):
    """What one modality makes of each example."""

    features: Float[Array, "batch width"]
    logits: Logits


@dataclasses.dataclass(frozen=True)
class FusionConfig(Section):
    kind: Literal["max", "mean", "product", "learned", "features"] = "learned"
    hidden: Count = 64  # features
    modality_dropout: Probability = 0.15  # features


class Fusion(nn.Module):
    config: FusionConfig

    @nn.compact
    def __call__(
        self, opinions: Mapping[str, Opinion], present: Bool[Array, "batch modality"], rows: Rows
    ) -> Logits:
        """An example that lacks every modality is judged as if it had them all."""
        kind, present = self.config.kind, present | ~present.any(axis=1, keepdims=True)
        if kind == "features":
            return self._from_features(opinions, present, rows)
        logs = jax.nn.log_softmax(jnp.stack([x.logits for x in opinions.values()], axis=1))
        if kind == "max":  # the thesis's; the softmax that follows makes it a distribution
            return jnp.max(logs, axis=1, where=present[..., None], initial=-jnp.inf)
        if kind == "mean":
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
        self, opinions: Mapping[str, Opinion], present: Bool[Array, "batch modality"], rows: Rows
    ) -> Logits:
        """A layer on all the features, whose logits are added to the modalities' own."""
        kept = present & (Dropout(self.config.modality_dropout)(jnp.ones(present.shape), rows) > 0)
        kept = jnp.where(kept.any(axis=1, keepdims=True), kept, present)
        hidden, logits = jnp.zeros(()), jnp.zeros(())
        for (name, opinion), counts in zip(opinions.items(), kept.T[..., None], strict=True):
            # Normalised twice, so that neither a modality's scale nor its width decides its say.
            part = nn.Dense(self.config.hidden, name=name)(layer_norm(opinion.features))
            hidden += jnp.where(counts, layer_norm(part), 0)
            logits += jnp.where(counts, opinion.logits, 0)
        classifier = nn.Dense(logits.shape[1], kernel_init=nn.initializers.zeros)
        return logits + classifier(nn.relu(hidden))
