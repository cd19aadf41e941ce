"""What a records folder holds, and how audio is stored in it."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float32, Int16

from serjax.records.reels import SHAPES, Spool, reel_file

FORMAT_VERSION = 1
HEADER_FILE = "records.json"
INDEX_FILE = "index.json"
SKIPS_FILE, REMARKS_FILE = "skipped.json", "remarks.json"
TFDS_INFO_FILE = "dataset_info.json"
# TFDS wants a name and a split. Our splits are a column, since training chooses the folds.
TFDS_NAME, TFDS_SPLIT = "serjax", "train"
SHARD_PREFIX = f"{TFDS_NAME}-{TFDS_SPLIT}.tfrecord-"

SAMPLE_TYPE = np.dtype("<i2")
FULL_SCALE = 32768
TEXT_FEATURES = ("path", "speaker", "label", "text", "sex", "split")


@dataclass(frozen=True)
class StoredAudio:
    """Audio whose true value is `samples / FULL_SCALE * gain`."""

    samples: Int16[np.ndarray, "samples channels"]
    gain: float
    digest: str


@dataclass(frozen=True)
class Example:
    audio: StoredAudio
    path: str
    speaker: str
    label: str
    text: str = ""
    sex: str = ""
    split: str = ""
    direction: float = math.nan
    conditions: Mapping[str, float] = field(default_factory=dict)
    transcribed: bool = False  # its text is from speech recognition
    crops: Mapping[str, Spool] = field(default_factory=dict)  # by their kind


def is_records_file(name: str) -> bool:
    named = (HEADER_FILE, INDEX_FILE, SKIPS_FILE, REMARKS_FILE, TFDS_INFO_FILE, "features.json")
    return name in (*named, *map(reel_file, SHAPES)) or name.startswith(SHARD_PREFIX)


def no_audio(name: str, channels: int) -> StoredAudio:
    """For an example with no sound. `name` tells it from the others."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
    return StoredAudio(np.zeros((0, channels), SAMPLE_TYPE), 1.0, digest)


def quantize(audio: Float32[np.ndarray, "channels samples"]) -> StoredAudio:
    """Takes the least power of two that avoids clipping as the gain, so 16-bit input is exact."""
    peak = max(float(audio.max()) * FULL_SCALE / (FULL_SCALE - 1), -float(audio.min()))
    exponent = math.ceil(math.log2(peak)) if peak else 0
    scaled = np.rint(audio.T * np.float32(FULL_SCALE / 2.0**exponent))
    samples = scaled.astype(SAMPLE_TYPE, order="C")
    digest = hashlib.sha256(samples.data)
    digest.update(f"{exponent} {len(audio)}".encode())
    return StoredAudio(samples, 2.0**exponent, digest.hexdigest()[:32])


def tfds_features(channels: int) -> Any:
    """The schema of a shard's examples. TFDS describes and encodes them without TensorFlow."""
    import tensorflow_datasets as tfds

    audio = tfds.features.Tensor(shape=(None, channels), dtype=np.int16, encoding="bytes")
    texts = {name: tfds.features.Text() for name in TEXT_FEATURES}
    numbers = {"gain": np.float32, "direction": np.float32}
    return tfds.features.FeaturesDict({"audio": audio, **numbers, **texts})
