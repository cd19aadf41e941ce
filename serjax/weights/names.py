"""Fills a parameter tree from a checkpoint, by a table of names."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from serjax.core.errors import InputError, name_some
from serjax.weights.checkpoint import Tensors

Params = dict[str, Any]


class Rule(NamedTuple):
    ours: str  # a pattern over our path, joined by "/"
    theirs: tuple[str, ...]  # the spellings of their name, with the pattern's groups
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray  # from their layout to ours
    default: Callable[[tuple[int, ...]], np.ndarray] | None = None  # if checkpoints may lack it


def linear(
    ours: str, theirs: str, convert: Callable[[np.ndarray], np.ndarray] = np.transpose
) -> list[Rule]:
    return [
        Rule(f"{ours}/kernel", (f"{theirs}.weight",), convert),
        Rule(f"{ours}/bias", (f"{theirs}.bias",)),
    ]


def convolution(ours: str, theirs: str) -> list[Rule]:
    """Over two axes."""
    return linear(ours, theirs, lambda weight: weight.transpose(2, 3, 1, 0))


def norm(ours: str, theirs: str) -> list[Rule]:
    return [Rule(f"{ours}/scale", (f"{theirs}.weight",)), Rule(f"{ours}/bias", (f"{theirs}.bias",))]


def fill(shapes: Params, tensors: Tensors, rules: Sequence[Rule], source: str) -> Params:
    """float32 parameters in the form of `shapes`. All mismatches are reported together."""
    params, problems = {}, []
    for path, wanted in traverse_util.flatten_dict(shapes, sep="/").items():
        rule, match = next((r, m) for r in rules if (m := re.fullmatch(r.ours, path)))
        names = [match.expand(name) for name in rule.theirs]
        if found := next((name for name in names if name in tensors), None):
            try:
                params[path] = jax.device_put(_read(tensors[found], rule, wanted.shape))
            except InputError as problem:
                problems.append(f"{found} {problem}")
        elif rule.default:
            params[path] = jax.device_put(rule.default(wanted.shape).astype(np.float32))
        else:
            problems.append(f"{names[0]} is missing")
    if problems:
        raise InputError(f"{source}: the checkpoint is unusable: {name_some(problems)}")
    return traverse_util.unflatten_dict(params, sep="/")


def _read(tensor: Callable[[], np.ndarray], rule: Rule, shape: tuple[int, ...]) -> np.ndarray:
    try:
        stored = tensor()
    except (AttributeError, TypeError) as error:  # how safetensors meets a type that NumPy lacks
        raise InputError(f"cannot be read ({error})") from error
    if not jnp.issubdtype(stored.dtype, jnp.floating):
        raise InputError(f"holds {stored.dtype} (quantised weights are not supported)")
    try:
        value = rule.convert(stored)
    except ValueError:
        value = None
    if value is None or value.shape != shape:
        raise InputError(f"has shape {stored.shape} that does not fit the config")
    if not np.isfinite(value).all():
        raise InputError("is not finite")
    return value.astype(np.float32, copy=False)
