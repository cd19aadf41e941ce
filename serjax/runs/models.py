"""A trained model's folder: JSON and safetensors, so that loading runs no code."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import traverse_util

from serjax.core.errors import InputError
from serjax.core.files import atomic, read_versioned, write_json
from serjax.runs.layout import FINAL, FORMAT_VERSION, FROZEN, MODEL_FILE, RUN_FILE

Variables = dict[str, Any]

_TRAINED_FILE = "model.safetensors"


class StoredModel(NamedTuple):
    blueprint: dict[str, Any]
    frozen: Variables
    trained: Variables
    frozen_name: str | None = None  # a digest; an enhancer has nothing frozen
    published: dict[str, str] | None = None  # the encoder that stands in for `frozen`


def save_model(folder: Path, model: StoredModel, notes: dict[str, Any]) -> None:
    """Frozen weights are stored once for all folds. model.json comes last: it marks the end."""
    frozen = model.frozen_name and f"../{FROZEN}/{model.frozen_name}.safetensors"
    if frozen and not (folder / frozen).exists():
        _save_tree((folder / frozen).resolve(), model.frozen)
    _save_tree(folder / _TRAINED_FILE, model.trained)
    description = {"blueprint": model.blueprint, "frozen": frozen, **notes}
    if model.published:
        description["published"] = model.published
    write_json(folder / MODEL_FILE, {"format_version": FORMAT_VERSION, **description})


def find_model(path: Path) -> Path:
    """The model that a user means by a run's or a fold's folder."""
    for folder in (path, path / FINAL):
        if (folder / MODEL_FILE).is_file():
            return folder
    if not (path / RUN_FILE).is_file():
        cause = "is not a run, nor a finished fold of one" if path.exists() else "no such folder"
        raise InputError(f"{path}: {cause}; `serjax train` makes runs")
    folds = sorted(model.parent for model in path.glob(f"*/{MODEL_FILE}"))
    instead = f", or name a fold such as {folds[0]}" if folds else ""
    raise InputError(f"{path}: the run has no final fit. Finish its training{instead}")


def describe_model(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / MODEL_FILE, FORMAT_VERSION)


def load_model(folder: Path) -> StoredModel:
    description = describe_model(folder)
    frozen = _load_tree(folder / description["frozen"]) if description["frozen"] else {}
    published = description.get("published")
    return StoredModel(description["blueprint"], frozen, load_trained(folder), None, published)


def load_trained(folder: Path) -> Variables:
    return _load_tree(folder / _TRAINED_FILE)


def _save_tree(path: Path, tree: Variables) -> None:
    flat = traverse_util.flatten_dict(tree, sep="/")
    with atomic(path) as partial:
        # safetensors writes an array's memory as it lies, whatever its strides.
        partial.write_bytes(
            safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in flat.items()})
        )


def _load_tree(path: Path) -> Variables:
    try:
        return traverse_util.unflatten_dict(safetensors.numpy.load_file(path), sep="/")
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: the model's weights cannot be read: {error}") from error
