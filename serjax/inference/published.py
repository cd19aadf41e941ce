"""The frozen weights of a small model, which names a published encoder in their place."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util

from serjax.core.errors import InputError
from serjax.core.files import atomic, read_json, write_json
from serjax.core.machine import cache_home
from serjax.core.progress import notify
from serjax.systems.encoders import load_pretrained
from serjax.systems.recognition import Blueprint, System, Variables, digest

_INDEX_FILE = "index.json"


def reference(name: str, frozen: Variables) -> dict[str, str]:
    """Mel filters are left out of the digest, since their last bits depend on librosa."""
    flat = traverse_util.flatten_dict(frozen, sep="/")
    return {"name": name, "digest": digest({k: v for k, v in flat.items() if k[-4:] != "/mel"})}


def published_weights(blueprint: Blueprint, wanted: Mapping[str, str]) -> Variables:
    """A converted copy is kept, since converting takes longer than a short prediction."""
    name, fingerprint = str(wanted.get("name")), str(wanted.get("digest"))
    if not fingerprint.isalnum():
        raise InputError(f"{name}: the model that needs this encoder has a damaged digest")
    copy = cache_home() / "encoders" / fingerprint
    if copy.exists():
        return _mapped(copy)
    notify(f"Getting the encoder {name}. This happens once.")
    params = load_pretrained(name, blueprint.model.depth)[1]
    frozen = System.part(blueprint, {"params": {"encoder": params}}).frozen
    if reference(name, frozen) != wanted:
        raise InputError(f"{name}: its weights are not those that the model was trained on")
    with contextlib.suppress(OSError):  # a home that is full or read-only only costs time
        _store(copy, frozen)
    return frozen


def _store(folder: Path, weights: Variables) -> None:
    """As .npy files, whose alignment lets a CPU device use the mapped pages with no copy."""
    flat = traverse_util.flatten_dict(weights, sep="/")
    with atomic(folder) as partial:
        partial.mkdir()
        for number, value in enumerate(flat.values()):
            np.save(partial / f"{number}.npy", np.ascontiguousarray(value))
        write_json(partial / _INDEX_FILE, {name: number for number, name in enumerate(flat)})


def _mapped(folder: Path) -> Variables:
    try:
        index = read_json(folder / _INDEX_FILE)
        flat = {name: np.load(folder / f"{x}.npy", mmap_mode="r") for name, x in index.items()}
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{folder}: is damaged; delete it, and it is made again") from error
    return traverse_util.unflatten_dict(jax.device_put(flat, may_alias=True), sep="/")
