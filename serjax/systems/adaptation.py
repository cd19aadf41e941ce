"""An encoder that learns from unlabelled audio, assembled from a config."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from serjax.models.units import UnitHead, UnitPredictor, UnitsConfig
from serjax.systems.encoders import Architecture
from serjax.systems.recognition import EncoderConfig, Variables
from serjax.weights.names import Params


@dataclasses.dataclass(frozen=True)
class MaskingConfig(EncoderConfig):
    """The `model` section of a pretraining config."""

    # HuBERT starts a span of ten at 8% of the frames. Spans overlap, so about 57% are hidden.
    time_mask: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.time_mask < 1:
            raise ValueError("time_mask must lie between 0 and 1, since hidden frames are the task")


@dataclasses.dataclass(frozen=True)
class AdaptationBlueprint:
    encoder: Architecture
    model: MaskingConfig
    units: UnitsConfig

    def module(self, **changes: Any) -> UnitPredictor:
        encoder = self.encoder.module(dataclasses.replace(self.model, **changes))
        return UnitPredictor(encoder, UnitHead(self.units))

    def initialise(self, encoder: Params, seed: int) -> Params:
        module = self.module()
        frames = np.zeros((1, 1, module.encoder.config.block.width), np.float32)
        head = jax.jit(module.head.init)(jax.random.key(seed), frames)["params"]
        return {"encoder": encoder, "head": head}


class Adapted(NamedTuple):
    blueprint: AdaptationBlueprint
    variables: Variables
