"""A recogniser's model and variables, assembled from a config."""

import dataclasses
import functools
import hashlib
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from flax import traverse_util

from serjax.core.audio import SAMPLE_RATE
from serjax.models.emotion import CALIBRATION, EmotionModel, Freeze
from serjax.models.heads import HEADS, HeadConfig
from serjax.models.transformer import Execution
from serjax.systems.encoders import Architecture
from serjax.weights.names import Params

Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class ModelConfig(Execution):
    """The `model` section of a config."""

    depth: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0  # the share of the encoder's layers
    freeze: Freeze = "front"
    trim: bool = False  # the silence at both ends
    calibrate: bool = False


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a recogniser again, but its weights."""

    labels: tuple[str, ...]
    encoder: Architecture
    model: ModelConfig
    head: HeadConfig

    def module(self) -> EmotionModel:
        head: Any = HEADS[self.head.kind](self.head, len(self.labels))
        config = self.model
        encoder = self.encoder.module(config)
        return EmotionModel(encoder, head, config.freeze, config.trim, config.calibrate)

    def initialise(self, encoder: Params, seed: int) -> Variables:
        """All variables: the given encoder's, and a new head's."""
        model = self.module()

        def head_inputs(params: Params) -> Any:
            encoded: Any = model.encoder.apply({"params": params}, jnp.zeros((1, SAMPLE_RATE)))
            return model.head.summarise(encoded)

        zeros = [np.zeros(x.shape, x.dtype) for x in jax.eval_shape(head_inputs, encoder)]
        head = jax.jit(model.head.init)(jax.random.key(seed), *zeros, None, None)
        variables = {collection: {"head": tree} for collection, tree in head.items()}
        variables["params"]["encoder"] = encoder
        if self.model.calibrate:
            variables[CALIBRATION] = {"temperature": {"value": np.ones((), np.float32)}}
        return variables


@dataclasses.dataclass(frozen=True, eq=False)
class System:
    """A blueprint with its variables, parted into those that training changes and the rest."""

    blueprint: Blueprint
    frozen: Variables
    trained: Variables

    @classmethod
    def part(cls, blueprint: Blueprint, variables: Variables) -> "System":
        prefix = _FROZEN_PATHS[blueprint.model.freeze]
        flat = traverse_util.flatten_dict(variables, sep="/")
        frozen = {path: value for path, value in flat.items() if path.startswith(prefix)}
        trained = {path: value for path, value in flat.items() if path not in frozen}
        return cls(
            blueprint, *(traverse_util.unflatten_dict(x, sep="/") for x in (frozen, trained))
        )

    @property
    def variables(self) -> Variables:
        frozen, trained = map(traverse_util.flatten_dict, (self.frozen, self.trained))
        return traverse_util.unflatten_dict(frozen | trained)

    @functools.cached_property
    def frozen_digest(self) -> str:
        return digest(self.frozen)


_FROZEN_PATHS = {"encoder": ("params/encoder/",), "front": ("params/encoder/front/",), "none": ()}


def digest(variables: Variables) -> str:
    hashed = hashlib.sha256()
    for path, value in sorted(traverse_util.flatten_dict(variables, sep="/").items()):
        hashed.update(path.encode())
        hashed.update(np.ascontiguousarray(value).data)
    return hashed.hexdigest()[:16]
