"""A recogniser's modalities and their fusion, cut where the frozen part ends."""

from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from serjax.core.batch import MaybeFaces, MaybeSentences
from serjax.models.basics import valid_steps
from serjax.models.faces import FaceHead, Frames, shown
from serjax.models.fusion import CALIBRATION, Fusion, Logits
from serjax.models.heads import Head, Lengths, Total
from serjax.models.noise import Rows
from serjax.models.trimming import Waveforms, trim
from serjax.text.tokens import FIRST_WORD

Freeze = Literal["encoder", "front", "none"]
Features = Float[Array, "batch time ..."]

AUDIO, TEXT, VIDEO = "audio", "text", "video"


def modalities(audio: object, text: object, video: object) -> tuple[str, ...]:
    """The names of those that are given, in the order of a `Verdict`."""
    return (AUDIO,) * bool(audio) + (TEXT,) * bool(text) + (VIDEO,) * bool(video)


class Verdict(NamedTuple):
    logits: Logits
    parts: Float[Array, "batch modality label"]  # each modality's own logits
    present: Bool[Array, "batch modality"]

    def probabilities(self) -> Float[Array, "batch source label"]:
        """The fused ones, then each modality's, which are zero where it is missing."""
        parts = jnp.where(self.present[..., None], jax.nn.softmax(self.parts), 0)
        return jnp.concatenate([jax.nn.softmax(self.logits)[:, None], parts], axis=1)


def normalize_waveform(waveform: Waveforms, lengths: Lengths) -> Waveforms:
    """Zero mean and unit variance over each clip's own samples.

    transformers adds 1e-7 to the variance, which lets the gain of a quiet recording through.
    """
    valid, count = valid_steps(lengths, waveform.shape[1]), jnp.maximum(lengths, 1)[:, None]
    waveform = jnp.where(valid, waveform, 0)
    centred = jnp.where(valid, waveform - waveform.sum(1, keepdims=True) / count, 0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum(1, keepdims=True) / count + 1e-20)


def levelled(waveform: Waveforms, lengths: Lengths, config: Any) -> Waveforms:
    """As the encoder of this config wants it."""
    if not config.normalize_waveform:
        return waveform
    return normalize_waveform(waveform, lengths) * config.level


class Temperature(nn.Module):
    """It is 1 in training, and is then fitted on validation speakers."""

    @nn.compact
    def __call__(self, logits: Logits) -> Logits:
        return logits / self.variable(CALIBRATION, "value", jnp.ones, ()).value


class EmotionModel(nn.Module):
    encoder: Any  # an `Encoder` under a `head`, or None for both
    head: Head | None
    freeze: Freeze
    trims: bool = False  # in training the clips come trimmed, which saves work
    calibrated: bool = False
    text: nn.Module | None = None  # from `Sentences` to an `Opinion`
    fusion: Fusion | None = None
    face_encoder: Any = None  # a `FlaxVit` under a `face_head`
    face_head: FaceHead | None = None

    def setup(self) -> None:
        if self.calibrated:
            self.temperature = Temperature()

    def __call__(
        self,
        waveform: Waveforms,
        lengths: Lengths,
        sentences: MaybeSentences = (),
        faces: MaybeFaces = (),
    ) -> Verdict:
        """A row has no audio if its length is zero, and no text if it has no known word.

        `faces` are uint8 pictures, or what `summarise_faces` gives. Zeros are no face.
        """
        if self.encoder is None:
            return self.classify(waveform, lengths, sentences, faces=faces)
        if self.trims:
            waveform, lengths = trim(waveform, lengths)
        features, lengths = self.frozen_stage(waveform, lengths)
        return self.classify(features.astype(jnp.float32), lengths, sentences, faces=faces)

    def frozen_stage(self, waveform: Waveforms, lengths: Lengths) -> tuple[Features, Lengths]:
        """What a cache holds. Features are float16 with or without one, so scores agree."""
        if self.freeze == "none":
            return waveform, lengths
        features, steps = self._frame(waveform, lengths)
        if self.freeze == "encoder":
            features, steps = self._summarise(features, steps, None)
        return features.astype(jnp.float16), jnp.where(lengths > 0, steps, 0)

    def see(self, pictures: UInt8[Array, "frame height width 3"]) -> Float[Array, "frame ..."]:
        """Each frame's features. A frozen ViT's are float16, with or without a cache."""
        head: Any = self.face_head
        features = head.per_frame(self.face_encoder(pictures))
        found = shown(pictures[None]).reshape(-1, *[1] * (features.ndim - 1))
        return jnp.where(found, features, 0).astype(self._face_type)

    def summarise_faces(self, frames: Frames) -> Frames:
        head: Any = self.face_head
        return head.summarise(frames.astype(jnp.float32)).astype(self._face_type)

    def classify(
        self,
        features: Features,
        lengths: Lengths,
        sentences: MaybeSentences = (),
        rows: Rows = None,
        total: Total | None = None,
        faces: MaybeFaces = (),
    ) -> Verdict:
        """The trained part. Training passes `rows` and `total`."""
        opinions, found = {}, []
        if self.head is not None:
            summary, steps = features, lengths
            if self.freeze == "none":
                summary, steps = self._frame(summary, steps)
            if self.freeze != "encoder":
                summary, steps = self._summarise(summary, steps, rows)
            # The front gives every row a frame, but an empty row must stay empty.
            opinions[AUDIO] = self.head(summary, jnp.where(lengths > 0, steps, 0), rows, total)
            found.append(lengths > 0)
        if self.text is not None and sentences:
            opinions[TEXT] = self.text(sentences, rows)
            spoken = valid_steps(jnp.asarray(sentences.lengths), sentences.words.shape[1])
            found.append((spoken & (sentences.words >= FIRST_WORD)).any(axis=1))
        if self.face_head is not None and not isinstance(faces, tuple):
            seen = jnp.asarray(faces)
            if seen.dtype == jnp.uint8:
                each = self.see(seen.reshape(-1, *seen.shape[2:]))
                seen = self.summarise_faces(each.reshape(*seen.shape[:2], *each.shape[1:]))
            opinions[VIDEO] = self.face_head(seen.astype(jnp.float32), rows, total)
            found.append(shown(seen).any(axis=1))
        present = jnp.stack(found, axis=1)
        parts = jnp.stack([opinion.logits for opinion in opinions.values()], axis=1)
        logits = self.fusion(opinions, present, rows) if self.fusion else parts[:, 0]
        return Verdict(self.temperature(logits) if self.calibrated else logits, parts, present)

    @property
    def _face_type(self) -> Any:
        return jnp.float16 if self.face_head and self.face_head.config.freeze else jnp.float32

    def _frame(self, waveform: Waveforms, lengths: Lengths) -> tuple[Features, Lengths]:
        return self.encoder.frame(levelled(waveform, lengths, self.encoder.config), lengths)

    def _summarise(self, frames: Features, steps: Lengths, rows: Rows) -> tuple[Features, Lengths]:
        head: Any = self.head
        encoded = self.encoder.contextualise(frames, steps, rows)
        self.sow("intermediates", "encoded", encoded)
        return head.summarise(encoded)
