"""What HuBERT's training reads: each frame's features, and the k-means units among them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.progress import progress_bar
from serjax.models.basics import layer_norm
from serjax.models.emotion import levelled, normalize_waveform
from serjax.preparation.cache import Entry, Examples, cache_name, map_clips, open_or_fill
from serjax.records.clips import Clips, audio_clips
from serjax.records.index import Records
from serjax.records.pipeline import read_clip
from serjax.systems.adaptation import AdaptationBlueprint
from serjax.systems.recognition import digest
from serjax.weights.names import Params

_COEFFICIENTS, _WINDOW, _HOP = 13, 400, 160
_MOST_CLUSTERED_FRAMES = 200_000


def cached_frames(
    blueprint: AdaptationBlueprint,
    encoder: Params,
    records: Records,
    examples: Examples,
    cache: Path,
) -> Clips:
    """A frame is the convolutional front's output, followed by the features to cluster."""
    audio, layer = audio_clips(records), blueprint.units.layer
    rows = audio.of(examples)
    settings = digest(encoder), dataclasses.asdict(blueprint.encoder), blueprint.model.dtype, layer
    folder = cache / cache_name("frames", records, examples, *settings)
    return open_or_fill(folder, audio.owners[rows], _frames(blueprint, encoder, audio, rows))


def feature_width(blueprint: AdaptationBlueprint) -> int:
    width: int = blueprint.module().encoder.config.block.width
    return 3 * _COEFFICIENTS if blueprint.units.layer is None else width


def mfccs(audio: Float[np.ndarray, " samples"], frames: int) -> Float[np.ndarray, "frames 39"]:
    """With their first and second differences, on the windows that the encoder's frames have."""
    import librosa.feature

    padded = np.pad(audio, (0, max(_WINDOW + 2 * _HOP * (frames - 1) - len(audio), 0)))
    sizes: Any = {"n_mfcc": _COEFFICIENTS, "n_fft": _WINDOW, "hop_length": _HOP, "n_mels": 23}
    values = librosa.feature.mfcc(y=padded, sr=SAMPLE_RATE, center=False, **sizes)
    changes = [librosa.feature.delta(values, width=5, order=n, mode="nearest") for n in (1, 2)]
    return np.concatenate([values, *changes]).T[: 2 * frames : 2]


def fit_codebook(
    clips: Clips, examples: Examples, width: int, count: int, seed: int
) -> dict[str, np.ndarray]:
    """k-means on these examples' features, each scaled to unit deviation."""
    from sklearn.cluster import MiniBatchKMeans

    rows = np.random.default_rng(seed).permutation(clips.of(examples))
    rows = rows[: np.searchsorted(np.cumsum(clips.lengths[rows]), _MOST_CLUSTERED_FRAMES) + 1]
    features = np.concatenate([read_clip(clips, row)[:, -width:].copy() for row in rows])
    if len(features) < count:
        raise InputError(
            f"units.count={count}: the training clips have only {len(features)} frames"
        )
    scales = features.std(axis=0) + 1e-6
    means = MiniBatchKMeans(count, batch_size=4096, random_state=seed).fit(features / scales)
    shares = np.bincount(means.labels_, minlength=count) / len(features)
    return {
        "centres": means.cluster_centers_,
        "scales": scales,
        "shares": shares.astype(np.float32),
    }


def _frames(
    blueprint: AdaptationBlueprint, encoder: Params, audio: Clips, rows: Int[np.ndarray, " clips"]
) -> Iterator[Entry]:
    module: Any = blueprint.module().encoder
    layer = blueprint.units.layer

    def encode(params: Params, waveform: Any, lengths: Any) -> Any:
        bound = module.bind({"params": params})
        frames, steps = bound.frame(levelled(waveform, lengths, module.config), lengths)
        if layer is None:
            return frames.astype(jnp.float16), steps, normalize_waveform(waveform, lengths)
        states = bound.contextualise(frames, steps).hidden_states[layer]
        return frames.astype(jnp.float16), steps, layer_norm(states.astype(jnp.float32))

    with progress_bar("Encoding", len(rows)) as advance:
        for clips, results in map_clips(encode, encoder, audio, rows):
            for clip, frames, steps, source in zip(clips, *results, strict=False):
                features = mfccs(source[: audio.lengths[clip]], steps) if layer is None else source
                joined = np.concatenate([frames[:steps], features[:steps]], axis=1, dtype="float16")
                yield int(np.searchsorted(rows, clip)), joined
            advance(len(clips))
