"""`serjax fetch`: downloads what a config needs, for machines with no network."""

from collections.abc import Sequence
from pathlib import Path

from serjax.core.config import read_values
from serjax.core.shipped import find_config
from serjax.experiments.config import Config, config_kind, load_training_config
from serjax.inference.loading import SHIPPED_RECOGNIZER, load_system
from serjax.runs.models import describe_model, find_model
from serjax.systems.encoders import load_pretrained


def fetch(path: Path | None, overrides: Sequence[str] = ()) -> list[str]:
    """What is now on disk for a config or a model, or else for the shipped recogniser.

    Loading each download proves that it is whole.
    """
    if path is None or path.is_dir():
        return _for_model(find_model(path or SHIPPED_RECOGNIZER))
    if config_kind(read_values(find_config(path), overrides)) is not Config:
        return []
    config = load_training_config(path, ["data.records=unused", "data.noise=unused", *overrides])
    if not isinstance(config, Config) or config.init:
        return []
    load_pretrained(config.encoder, config.model.depth)
    return [config.encoder]


def _for_model(folder: Path) -> list[str]:
    if not (published := describe_model(folder).get("published")):
        return []
    load_system(folder)
    return [published["name"]]
