"""The frozen weights of a small model, which names a published encoder in their place."""

import contextlib
from collections.abc import Mapping

from flax import traverse_util

from serjax.core.errors import InputError
from serjax.core.machine import cache_home
from serjax.core.progress import notify
from serjax.runs.models import load_tree, save_tree
from serjax.systems.encoders import load_pretrained
from serjax.systems.recognition import Blueprint, System, Variables, digest


def reference(name: str, frozen: Variables) -> dict[str, str]:
    """Mel filters are left out of the digest, since their last bits depend on librosa."""
    flat = traverse_util.flatten_dict(frozen, sep="/")
    return {"name": name, "digest": digest({k: v for k, v in flat.items() if k[-4:] != "/mel"})}


def published_weights(blueprint: Blueprint, wanted: Mapping[str, str]) -> Variables:
    """A converted copy is kept, since converting takes longer than a short prediction."""
    name, fingerprint = str(wanted.get("name")), str(wanted.get("digest"))
    if not fingerprint.isalnum():
        raise InputError(f"{name}: the model that needs this encoder has a damaged digest")
    copy = cache_home() / "encoders" / f"{fingerprint}.safetensors"
    with contextlib.suppress(InputError):  # absent or damaged
        return load_tree(copy)
    notify(f"Getting the encoder {name}. This happens once.")
    params = load_pretrained(name, blueprint.model.depth)[1]
    frozen = System.part(blueprint, {"params": {"encoder": params}}).frozen
    if reference(name, frozen) != wanted:
        raise InputError(f"{name}: its weights are not those that the model was trained on")
    with contextlib.suppress(OSError):  # a home that is full or read-only only costs time
        save_tree(copy, frozen)
    return frozen
