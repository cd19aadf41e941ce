"""The registry of speech encoders, and loading one from a published checkpoint."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from serjax.core.config import build
from serjax.core.errors import InputError, look_up
from serjax.models.encoder import Encoder
from serjax.models.hubert import FlaxHubert, HubertConfig
from serjax.models.transformer import Execution
from serjax.models.wavlm import FlaxWavLm, WavLmConfig
from serjax.models.whisper import FlaxWhisperEncoder, WhisperConfig
from serjax.weights import hubert, whisper
from serjax.weights.checkpoint import Checkpoint
from serjax.weights.names import Params


@dataclasses.dataclass(frozen=True)
class Family:
    """An architecture, and how to read its checkpoints."""

    module: Callable[[Any, Execution], Encoder]
    config: type
    read_settings: Callable[[Checkpoint], dict[str, Any]]
    read_params: Callable[[Checkpoint, Params], Params]


_HUBERT = Family(FlaxHubert, HubertConfig, hubert.read_settings, hubert.read_params)

# By the `model_type` in a checkpoint's config.json.
ENCODERS = {
    "hubert": _HUBERT,
    "wav2vec2": _HUBERT,
    "wavlm": Family(FlaxWavLm, WavLmConfig, hubert.read_settings, hubert.read_params),
    "whisper": Family(
        FlaxWhisperEncoder, WhisperConfig, whisper.read_settings, whisper.read_params
    ),
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that it takes to build an encoder again without its checkpoint."""

    family: str
    settings: Mapping[str, Any]

    def module(self, execution: Execution) -> Encoder:
        family = look_up(ENCODERS, self.family, "encoder type")
        return family.module(build(family.config, self.settings, "config.json"), execution)


def load_pretrained(name: str, depth: float = 1.0) -> tuple[Architecture, Params]:
    """The lowest `depth` share of an encoder's layers. The others are not read."""
    checkpoint = Checkpoint(name)
    model_type = str(checkpoint.settings().get("model_type"))
    if model_type not in ENCODERS:
        raise InputError(f"{name}: its model type is {model_type}, not {' or '.join(ENCODERS)}")
    family = ENCODERS[model_type]
    settings = family.read_settings(checkpoint)
    layers: int = build(family.config, settings, f"{name}/config.json").layers
    architecture = Architecture(model_type, settings | {"layers": math.ceil(depth * layers)})
    module = architecture.module(Execution())
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), jnp.zeros((1, 1))))
    return architecture, family.read_params(checkpoint, shapes["params"])


def load_encoder(
    name_or_folder: Any, dtype: Any = "float32", **execution: Any
) -> tuple[Encoder, Params]:
    """A published speech encoder as a Linen module and its float32 parameters.

    `dtype` is the type to compute in. Other keywords are the fields of `Execution`.
    """
    dtype = dtype if isinstance(dtype, str) else jnp.dtype(dtype).name
    chosen = build(Execution, {"dtype": dtype, **execution}, "load_encoder")
    architecture, params = load_pretrained(str(name_or_folder))
    return architecture.module(chosen), params
