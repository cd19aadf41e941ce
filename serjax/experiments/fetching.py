"""`serjax fetch`: downloads what a config needs, for machines with no network."""

from collections.abc import Sequence
from pathlib import Path

from serjax.core.config import read_values
from serjax.experiments.config import Config, config_kind, load_training_config
from serjax.systems.encoders import load_pretrained


def fetch(path: Path, overrides: Sequence[str] = ()) -> list[str]:
    """The models that are now in the hub's cache. Loading each proves that it is whole."""
    if config_kind(read_values(path, overrides)) is not Config:
        return []
    config = load_training_config(path, ["data.records=unused", *overrides])
    if not isinstance(config, Config) or config.init:
        return []
    load_pretrained(config.encoder, config.model.depth)
    return [config.encoder]
