"""`serjax fetch`: downloads what a config needs, for machines with no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from serjax.core.config import read_values
from serjax.core.shipped import find_config
from serjax.experiments.config import (
    Config,
    EnhancementConfig,
    PretrainingConfig,
    config_kind,
    load_training_config,
)
from serjax.experiments.study.plan import Study
from serjax.inference.loading import SHIPPED_RECOGNIZER, load_system
from serjax.runs.layout import MODEL_FILE
from serjax.runs.models import describe_model, find_model
from serjax.systems.cropping import YUNET, load_detector
from serjax.systems.encoders import load_pretrained
from serjax.systems.sight import load_vit
from serjax.systems.transcriber import CtcModel
from serjax.text.vectors import load_vectors


def fetch(path: Path | None, overrides: Sequence[str] = ()) -> list[str]:
    """What is now on disk for a config or a model, or else for the shipped recogniser.

    Loading each download proves that it is whole.
    """
    if path is None or path.is_dir():
        folder = find_model(path or SHIPPED_RECOGNIZER)
        if describe_model(folder)["blueprint"].get("video"):
            load_detector()
            return [*_for_model(folder), YUNET]
        return _for_model(folder)
    values, unused = read_values(find_config(path), overrides), ["data.records=unused"]
    unused += ["data.noise=unused"] * (config_kind(values) is not PretrainingConfig)
    if "stages" in values:
        study = Study(path, [*unused, *overrides], Path())
        configs = [stage.config for stage in study.stages_for() if stage.config]
    elif config_kind(values) is EnhancementConfig:
        configs = []
    else:
        configs = [load_training_config(path, [*unused, *overrides])]
    return list(dict.fromkeys(name for config in configs for name in _for_config(config)))


def _for_config(config: Any) -> list[str]:
    kind, ready = type(config), []
    if kind is EnhancementConfig:
        return []
    earlier = _earlier_model(config.init)
    if earlier and describe_model(earlier)["blueprint"].get("encoder"):
        ready += _for_model(earlier)
    elif config.encoder:
        load_pretrained(config.encoder, config.model.depth)
        ready.append(config.encoder)
    if kind is Config and config.text.vectors:
        load_vectors(config.text.vectors)
        CtcModel(config.text.transcriber)
        ready += [config.text.vectors, config.text.transcriber]
    if kind is Config and config.video.encoder:
        load_vit(config.video.encoder)
        ready.append(config.video.encoder)
    return ready


def _earlier_model(init: str | None) -> Path | None:
    """Any model of the run, which may not have been trained yet."""
    found = (Path(init).expanduser().glob(x + MODEL_FILE) for x in ("", "*/")) if init else ()
    return next((path.parent for paths in found for path in paths), None)


def _for_model(folder: Path) -> list[str]:
    description = describe_model(folder)
    if text := description["blueprint"].get("text"):
        CtcModel(text["transcriber"])
        return [text["transcriber"]]
    if published := description.get("published"):
        load_system(folder)
        return [published["name"]]
    return []
