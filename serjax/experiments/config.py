"""A whole training config. docs/configuration.md describes each key."""

import dataclasses
import re
import unicodedata
from typing import Annotated, Any

import pydantic

from serjax.core.config import Count, Positive, Probability, Section
from serjax.models.heads import HeadConfig
from serjax.systems.recognition import ModelConfig
from serjax.training.config import TrainConfig


def _composed(label: str) -> str:
    """As `prepare` stores labels, however the accents were typed."""
    return unicodedata.normalize("NFC", label)


Label = Annotated[str, pydantic.Field(min_length=1), pydantic.AfterValidator(_composed)]


def _split_list(value: Any) -> Any:
    """Allows `angry,sad` for `[angry, sad]`."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


def _split_pairs(value: Any) -> Any:
    """Allows `calm:neutral` and `{calm:neutral}`, which YAML does not read as pairs."""
    if isinstance(value, dict) and any(value.values()):
        return value
    if not isinstance(value, str | dict):
        return value
    pairs = [re.split(r"\s*[:=]\s*", item) for item in _split_list(value)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("write it as OLD:NEW,OLD:NEW")
    return dict(pairs)


@dataclasses.dataclass(frozen=True)
class DataConfig(Section):
    records: str
    labels: Annotated[tuple[Label, ...] | None, pydantic.BeforeValidator(_split_list)] = None
    merge: Annotated[dict[Label, Label] | None, pydantic.BeforeValidator(_split_pairs)] = None
    folds: Annotated[int, pydantic.Field(ge=2)] | None = None
    validation: Probability = 0.15  # the share of each fold's training speakers
    crop_seconds: Annotated[Positive, pydantic.Field(le=16)] = 8.0
    buckets: Count = 4
    cache: str | None = None


@dataclasses.dataclass(frozen=True)
class Config(Section):
    data: DataConfig
    task: str = "emotion"
    encoder: str = "facebook/wav2vec2-base-960h"
    init: str | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    head: HeadConfig = dataclasses.field(default_factory=HeadConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
