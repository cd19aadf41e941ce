"""A whole training config. docs/configuration.md describes each key."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from serjax.core.config import (
    Count,
    NonNegative,
    Positive,
    Probability,
    Section,
    Share,
    filled,
    read_values,
    split_list,
)
from serjax.core.errors import look_up
from serjax.core.shipped import WAV2VEC2, find_config
from serjax.dsp.mixing import MixingConfig
from serjax.models.cascade import CascadeConfig
from serjax.models.cmgan import CmganConfig
from serjax.models.emotion import modalities
from serjax.models.faces import VideoConfig
from serjax.models.fusion import FusionConfig
from serjax.models.gcn import TextConfig
from serjax.models.heads import HeadConfig
from serjax.models.refiner import RefinerConfig
from serjax.models.units import UnitsConfig
from serjax.rooms.config import RoomsConfig
from serjax.systems.adaptation import MaskingConfig
from serjax.systems.recognition import ModelConfig
from serjax.training.config import TrainConfig
from serjax.training.tasks import TASKS
from serjax.training.tasks.enhancement import LossConfig

ENHANCEMENT, PRETRAINING = "enhancement", "pretraining"


def _composed(label: str) -> str:
    """As `prepare` stores labels, however the accents were typed."""
    return unicodedata.normalize("NFC", label)


Label = Annotated[str, pydantic.Field(min_length=1), pydantic.AfterValidator(_composed)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**31)]
Names = Annotated[tuple[Label, ...], pydantic.BeforeValidator(split_list)]


def _split_pairs(value: Any) -> Any:
    """Allows `calm:neutral` and `{calm:neutral}`, which YAML does not read as pairs."""
    if isinstance(value, dict) and any(value.values()):
        return value
    if not isinstance(value, str | dict):
        return value
    pairs = [re.split(r"\s*[:=]\s*", item) for item in split_list(value)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("write it as OLD:NEW,OLD:NEW")
    return dict(pairs)


@dataclasses.dataclass(frozen=True)
class FoldsConfig(Section):
    folds: Annotated[int, pydantic.Field(ge=2)] | None = None
    test_speakers: Names | None = None  # in place of folds
    validation: Probability = 0.15  # the share of each fold's training speakers

    def __post_init__(self) -> None:
        if self.folds and self.test_speakers:
            raise ValueError("set folds or test_speakers, not both")


@dataclasses.dataclass(frozen=True)
class SpeechConfig(FoldsConfig):
    """The `data` keys that every task has."""

    records: str = dataclasses.field(kw_only=True)
    crop_seconds: Annotated[Positive, pydantic.Field(le=16)] = 8.0
    buckets: Count = 4
    cache: str | None = None


@dataclasses.dataclass(frozen=True)
class DataConfig(SpeechConfig):
    labels: Names | None = None
    merge: Annotated[dict[Label, Label] | None, pydantic.BeforeValidator(_split_pairs)] = None
    noise: str | None = None
    trim: bool = False  # each dry clip's silent ends, before it is mixed
    train_share: Annotated[Positive, pydantic.Field(le=1)] = 1


@dataclasses.dataclass(frozen=True)
class NoisySpeechConfig(SpeechConfig):
    noise: str = dataclasses.field(kw_only=True)
    trim: bool = False  # each dry clip's silent ends, before it is mixed


@dataclasses.dataclass(frozen=True)
class AugmentConfig(Section):
    copies: Annotated[int, pydantic.Field(ge=0, le=100)] = 0  # of each training clip
    enhanced: Share = 0  # the others are one microphone's, with no second talker
    dried: Share = 0  # of the clips get one more copy, with its noise and echoes taken out


@dataclasses.dataclass(frozen=True)
class HearingConfig(Section):
    mixtures: Annotated[Count, pydantic.Field(le=100)] = 1  # of each clip
    stages: Annotated[tuple[str, ...] | None, pydantic.BeforeValidator(split_list)] = None
    direction: Literal["given", "estimated"] = "given"
    fresh: bool = False  # training mixtures, made inside the step
    denoising: NonNegative = 0  # the weight of an enhancement head's loss
    denoiser_units: Count = 256
    quality: bool = False


@dataclasses.dataclass(frozen=True)
class BaseConfig(Section):
    data: SpeechConfig
    task: str = "emotion"
    seed: Seed = 0
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)


@dataclasses.dataclass(frozen=True)
class Config(BaseConfig):
    """For a recogniser."""

    data: DataConfig
    encoder: str | None = WAV2VEC2
    init: str | None = None
    frontend: str | None = None
    hearing: HearingConfig = dataclasses.field(default_factory=HearingConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    head: HeadConfig = dataclasses.field(default_factory=HeadConfig)
    text: TextConfig = dataclasses.field(default_factory=TextConfig)
    video: VideoConfig = dataclasses.field(default_factory=VideoConfig)
    fusion: FusionConfig = dataclasses.field(default_factory=FusionConfig)
    augment: AugmentConfig = dataclasses.field(default_factory=AugmentConfig)
    rooms: RoomsConfig = dataclasses.field(default_factory=RoomsConfig)
    mixing: MixingConfig = dataclasses.field(default_factory=MixingConfig)

    def __post_init__(self) -> None:
        if self.augment.copies and not self.data.noise:
            raise ValueError("augment.copies needs noise: add data.noise=FOLDER")
        if self.augment.dried and not self.augment.copies:
            raise ValueError("augment.dried adds to the noisy copies: set augment.copies too")
        if not self.modalities:
            raise ValueError(
                "with no encoder it hears nothing: add text.vectors=FILE or video.encoder=NAME"
            )
        if self.encoder is None and self.augment.copies:
            raise ValueError("augment.copies alters the audio, so it needs an encoder")
        self._check_hearing()

    def _check_hearing(self) -> None:
        hearing, tuned = self.hearing, self.train.frontend_learning_rate
        if not self.mixtures and (hearing.mixtures > 1 or hearing.fresh or hearing.quality):
            raise ValueError("mixtures need data.noise=FOLDER and a frontend, which may be none")
        if self.mixtures and (self.augment.copies or not self.encoder):
            raise ValueError("mixtures behind a frontend need an encoder, and augment.copies=0")
        if self.mixtures and (self.mixing.turns or self.mixing.absent):
            raise ValueError("a label is one talker's: leave mixing.turns and mixing.absent at 0")
        if (hearing.denoising or tuned) and not hearing.fresh:
            raise ValueError("hearing.denoising and a frontend that learns need hearing.fresh=true")
        if hearing.denoising and self.model.trim:
            raise ValueError(
                "hearing.denoising needs whole mixtures: use data.trim, not model.trim"
            )
        if hearing.fresh and hearing.direction != "given":
            raise ValueError("hearing.fresh needs hearing.direction=given")

    @property
    def mixtures(self) -> int:
        """Of each clip, in its place. Zero leaves the records as they are."""
        return self.hearing.mixtures if self.frontend and self.data.noise else 0

    @property
    def modalities(self) -> tuple[str, ...]:
        return modalities(self.encoder, self.text.vectors, self.video.encoder)


@dataclasses.dataclass(frozen=True)
class PretrainingConfig(BaseConfig):
    task: str = PRETRAINING
    encoder: str = WAV2VEC2
    init: str | None = None
    model: MaskingConfig = dataclasses.field(default_factory=MaskingConfig)
    units: UnitsConfig = dataclasses.field(default_factory=UnitsConfig)

    def __post_init__(self) -> None:
        _require_monitoring_loss(self.train)


@dataclasses.dataclass(frozen=True)
class EnhancementConfig(BaseConfig):
    data: NoisySpeechConfig
    task: str = ENHANCEMENT
    enhancer: str = "cascade"  # names the section that sizes it
    init: str | None = None
    cmgan: CmganConfig = dataclasses.field(default_factory=CmganConfig)
    cascade: CascadeConfig = dataclasses.field(default_factory=CascadeConfig)
    refiner: RefinerConfig = dataclasses.field(default_factory=RefinerConfig)
    rooms: RoomsConfig = dataclasses.field(default_factory=RoomsConfig)
    mixing: MixingConfig = dataclasses.field(default_factory=MixingConfig)
    loss: LossConfig = dataclasses.field(default_factory=LossConfig)

    def __post_init__(self) -> None:
        _require_monitoring_loss(self.train)
        if self.reads_lips and (self.mixing.speed != 1 or self.mixing.turns):
            raise ValueError("lips must match the sound: set mixing.speed=1 and mixing.turns=0")

    @property
    def reads_lips(self) -> bool:
        return self.enhancer == "cascade" and self.cascade.lips


def _require_monitoring_loss(train: TrainConfig) -> None:
    if train.monitor != "loss":
        raise ValueError(f"this task has no {train.monitor}, so train.monitor must be loss")


_KINDS = {ENHANCEMENT: EnhancementConfig, PRETRAINING: PretrainingConfig}


def config_kind(values: Mapping[str, Any]) -> Any:
    """The class that a config's `task` calls for."""
    return _KINDS.get(str(values.get("task")), Config)


def load_training_config(path: Path, overrides: Sequence[str] = ()) -> BaseConfig:
    path = find_config(path)
    return training_config(read_values(path, overrides), str(path))


def training_config(values: Mapping[str, Any], source: str) -> BaseConfig:
    look_up(dict.fromkeys([*TASKS, *_KINDS]), str(values.get("task", "emotion")), "task")
    return filled(config_kind(values), values, source)
