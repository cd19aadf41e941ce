"""The trainable enhancers, and the registry that a config's `enhancer` selects from."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from serjax.core.config import build
from serjax.core.cue import Cue
from serjax.core.errors import look_up
from serjax.dsp import frame_count
from serjax.models.cascade import Cascade, CascadeConfig
from serjax.models.refiner import Refiner, RefinerConfig

Variables = dict[str, Any]


class Kind(NamedTuple):
    config: type
    module: Callable[[Any], nn.Module]  # called with the audio, its lengths, a `Cue` and `total`
    any_array: bool  # or else it needs the array that it was trained on, and a direction


ENHANCERS = {
    "cascade": Kind(CascadeConfig, Cascade, any_array=False),
    "refiner": Kind(RefinerConfig, Refiner, any_array=True),
}


@dataclasses.dataclass(frozen=True)
class EnhancerBlueprint:
    """All that it takes to build an enhancer again, but its weights."""

    enhancer: str
    settings: dict[str, Any]
    array: list[list[float]] | None  # if it is tied to one

    def module(self, **changes: Any) -> nn.Module:
        kind = look_up(ENHANCERS, self.enhancer, "enhancer")
        return kind.module(build(kind.config, self.settings | changes, self.enhancer))

    def initialise(self, seed: Any) -> Variables:
        channels, samples = len(self.array) if self.array else 2, 256
        cue = Cue(
            np.zeros((1, channels, 3), np.float32),
            np.array([channels], np.int32),
            np.zeros((1, frame_count(samples, 512, 256)), np.float32),
        )
        inputs = np.zeros((1, channels, samples), np.float32), np.array([samples], np.int32), cue
        kept = ("params", "statistics")
        return dict(self.module().init(jax.random.key(seed), *inputs, mutable=kept))
