"""A recogniser's eyes: a published ViT, and how its head sees a clip."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import build
from serjax.core.pictures import FACE_SHAPE
from serjax.core.pieces import PIECE_SAMPLES
from serjax.models.faces import VideoConfig
from serjax.models.transformer import Execution
from serjax.models.vit import FlaxVit, VitConfig
from serjax.weights import vit
from serjax.weights.checkpoint import Checkpoint
from serjax.weights.names import Params


@dataclasses.dataclass(frozen=True)
class Sight:
    """All that it takes to build the faces' branch again."""

    encoder: VitConfig
    settings: VideoConfig
    rate: float  # frames a second

    @property
    def most_frames(self) -> int:
        return math.ceil(self.rate * PIECE_SAMPLES / SAMPLE_RATE)

    def thinned(self, frames: int) -> np.ndarray:
        """Which of a clip's frames it reads: all, or evenly spread ones of a long clip."""
        return np.linspace(0, frames - 1, min(frames, self.most_frames)).round().astype(int)


def frame_bucket(frames: int) -> int:
    """1, 2, 3, 4, 6, 8, 12 and so on, which bounds the compiled shapes."""
    power = 1 << max(frames - 1, 0).bit_length()
    return power * 3 // 4 if 0 < frames <= power * 3 // 4 else power


def load_vit(
    name: Any, dtype: Any = "float32", pixels: int | None = None, layers: int | None = None
) -> tuple[FlaxVit, Params]:
    """A published ViT or DINOv2 as a Linen module and its float32 parameters."""
    checkpoint = Checkpoint(str(name))
    settings = vit.read_settings(checkpoint)
    settings["pixels"] = pixels or settings["pixels"]
    settings["layers"] = min(layers or settings["layers"], settings["layers"])
    execution = build(Execution, {"dtype": dtype}, "load_vit")
    module = FlaxVit(build(VitConfig, settings, str(name)), execution)
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, *FACE_SHAPE), np.uint8))
    return module, vit.read_params(checkpoint, shapes["params"])
