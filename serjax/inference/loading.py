"""A stored model as a system that is ready to run."""

from pathlib import Path

import jax
import numpy as np

from serjax.core.config import build
from serjax.core.errors import InputError, name_some
from serjax.runs.models import find_model, load_model
from serjax.systems.recognition import Blueprint, System


def load_system(path: Path) -> System:
    """The model of a run, or of one of its folds."""
    folder = find_model(path)
    stored = load_model(folder)
    system = System(build(Blueprint, stored.blueprint, str(folder)), stored.frozen, stored.trained)
    inputs = jax.random.key(0), np.zeros((1, 1), np.float32), np.ones(1, np.int32)
    wanted = _shapes(jax.eval_shape(system.blueprint.module().init, *inputs))
    if wrong := sorted({path for path, _ in wanted ^ _shapes(system.variables)}):
        raise InputError(f"{folder}: weights are missing or of the wrong shape: {name_some(wrong)}")
    return system


def _shapes(tree: object) -> set[tuple[str, tuple[int, ...]]]:
    leaves = jax.tree.leaves_with_path(tree)
    return {(jax.tree_util.keystr(path, simple=True, separator="/"), x.shape) for path, x in leaves}
