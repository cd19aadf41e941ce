"""An encoder and a head, cut where the frozen part ends and the trained part begins."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from serjax.models.basics import valid_steps
from serjax.models.encoder import Encoder
from serjax.models.heads import AttentiveHead, BiLstmHead, Lengths, Logits, Total
from serjax.models.noise import Rows
from serjax.models.trimming import Waveforms, trim

CALIBRATION = "calibration"  # the collection that validation speakers set

Freeze = Literal["encoder", "front", "none"]
Features = Float[Array, "batch time ..."]


def normalize_waveform(waveform: Waveforms, lengths: Lengths) -> Waveforms:
    """Zero mean and unit variance over each clip's own samples.

    transformers adds 1e-7 to the variance, which lets the gain of a quiet recording through.
    """
    valid, count = valid_steps(lengths, waveform.shape[1]), jnp.maximum(lengths, 1)[:, None]
    waveform = jnp.where(valid, waveform, 0)
    centred = jnp.where(valid, waveform - waveform.sum(1, keepdims=True) / count, 0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum(1, keepdims=True) / count + 1e-20)


class Temperature(nn.Module):
    """It is 1 in training, and is then fitted on validation speakers."""

    @nn.compact
    def __call__(self, logits: Logits) -> Logits:
        return logits / self.variable(CALIBRATION, "value", jnp.ones, ()).value


class EmotionModel(nn.Module):
    encoder: Encoder
    head: AttentiveHead | BiLstmHead
    freeze: Freeze
    trims: bool = False  # in training the clips come trimmed, which saves work
    calibrated: bool = False

    def setup(self) -> None:
        if self.calibrated:
            self.temperature = Temperature()

    def __call__(self, waveform: Waveforms, lengths: Lengths) -> Logits:
        if self.trims:
            waveform, lengths = trim(waveform, lengths)
        features, lengths = self.frozen_stage(waveform, lengths)
        return self.classify(features.astype(jnp.float32), lengths)

    def frozen_stage(self, waveform: Waveforms, lengths: Lengths) -> tuple[Features, Lengths]:
        """What a cache holds. Features are float16 with or without one, so scores agree."""
        if self.freeze == "none":
            return waveform, lengths
        features, lengths = self._frame(waveform, lengths)
        if self.freeze == "encoder":
            features, lengths = self.head.summarise(self.encoder.contextualise(features, lengths))
        return features.astype(jnp.float16), lengths

    def classify(
        self, features: Features, lengths: Lengths, rows: Rows = None, total: Total | None = None
    ) -> Logits:
        """The trained part. Training passes `rows` and `total`."""
        steps = lengths
        if self.freeze == "none":
            features, steps = self._frame(features, steps)
        if self.freeze != "encoder":
            features, steps = self.head.summarise(self.encoder.contextualise(features, steps, rows))
        # The front gives every row a frame, but a padding row must stay empty.
        logits = self.head(features, jnp.where(lengths > 0, steps, 0), rows, total)
        return self.temperature(logits) if self.calibrated else logits

    def _frame(self, waveform: Waveforms, lengths: Lengths) -> tuple[Features, Lengths]:
        if self.encoder.config.normalize_waveform:
            waveform = normalize_waveform(waveform, lengths) * self.encoder.config.level
        return self.encoder.frame(waveform, lengths)
