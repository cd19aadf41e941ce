"""Stored models as systems that are ready to run."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.config import build
from serjax.core.errors import InputError, name_some
from serjax.core.pictures import FACE_SHAPE
from serjax.core.shipped import SHIPPED
from serjax.inference.published import published_weights
from serjax.runs.models import find_model, load_model
from serjax.systems.adaptation import AdaptationBlueprint, Adapted
from serjax.systems.enhancers import EnhancerBlueprint, TrainedEnhancer, load_published_cmgan
from serjax.systems.recognition import Blueprint, System, merged, without_lexicon

SHIPPED_ENHANCER, SHIPPED_RECOGNIZER = SHIPPED / "enhancer", SHIPPED / "recognizer"


def load_system(path: Path) -> System:
    """The recogniser of a run, or of one of its folds."""
    folder = find_model(path)
    system = _read_system(folder)
    blueprint, variables = system.blueprint, without_lexicon(system.variables)
    if blueprint.text and not system.lexicon:
        raise InputError(f"{folder}: its word vectors are missing")
    inputs = (
        np.zeros((1, 1), np.float32),
        np.ones(1, np.int32),
        blueprint.sentence(system.lexicon, ""),
        np.zeros((1, 1, *FACE_SHAPE), np.uint8) if blueprint.video else (),
    )
    wanted = jax.eval_shape(blueprint.module().init, jax.random.key(0), *inputs)
    _require_shapes(folder, variables, wanted)
    return system


def load_adapted(folder: Path) -> Adapted:
    stored = load_model(folder)
    blueprint = build(AdaptationBlueprint, stored.blueprint, str(folder))
    variables, inputs = merged(stored.frozen, stored.trained), np.zeros((1, 1), np.float32)
    wanted = jax.eval_shape(blueprint.module().encoder.init, jax.random.key(0), inputs)
    _require_shapes(folder, variables.get("params", {}).get("encoder"), wanted["params"])
    return Adapted(blueprint, variables)


def load_enhancer(path: Path) -> TrainedEnhancer:
    """The enhancer of a run or of one of its folds, or CMGAN's published file."""
    if path.is_file():
        return load_published_cmgan(path)
    folder = find_model(path)
    enhancer = _read_enhancer(folder)
    _require_shapes(folder, enhancer.variables, jax.eval_shape(enhancer.blueprint.initialise, 0))
    return enhancer


@functools.cache
def shipped_enhancer() -> TrainedEnhancer:
    """Its shapes are left to the tests, which saves every command a second."""
    return _read_enhancer(SHIPPED_ENHANCER)


def shipped_system() -> System:
    return _read_system(SHIPPED_RECOGNIZER)


def _read_system(folder: Path) -> System:
    stored = load_model(folder)
    if "enhancer" in stored.blueprint:
        raise InputError(f"{folder}: is an enhancer, and names no emotions")
    if "units" in stored.blueprint:
        raise InputError(f"{folder}: is an adapted encoder; train a recogniser with it as init")
    blueprint = build(Blueprint, stored.blueprint, str(folder))
    frozen = published_weights(blueprint, stored.published) if stored.published else stored.frozen
    return System(blueprint, frozen, stored.trained)


def _read_enhancer(folder: Path) -> TrainedEnhancer:
    stored = load_model(folder)
    if "enhancer" not in stored.blueprint:
        raise InputError(f"{folder}: is not an enhancer")
    blueprint = build(EnhancerBlueprint, stored.blueprint, str(folder))
    return TrainedEnhancer(str(folder), blueprint, jax.device_put(stored.trained))


def _require_shapes(folder: Path, found: Any, wanted: Any) -> None:
    if wrong := sorted({path for path, _ in _shapes(wanted) ^ _shapes(found)}):
        raise InputError(f"{folder}: weights are missing or of the wrong shape: {name_some(wrong)}")


def _shapes(tree: object) -> set[tuple[str, tuple[int, ...]]]:
    leaves = jax.tree.leaves_with_path(tree)
    return {(jax.tree_util.keystr(path, simple=True, separator="/"), x.shape) for path, x in leaves}
