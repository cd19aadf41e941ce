"""The tf.data pipeline: it fetches planned batches in parallel, ahead of the step."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from serjax.core.batch import Batch
from serjax.core.errors import InputError
from serjax.core.machine import usable_cores
from serjax.records.clips import Clips
from serjax.records.order import Plan

_READERS = min(usable_cores(), 8)


def batches(
    clips: Clips,
    plan: Callable[[int], Plan],
    steps: range,
    labels: Int[np.ndarray, " examples"] | None = None,
    weights: Float[np.ndarray, " examples"] | None = None,
) -> Iterator[Batch]:
    """NumPy batches in the order of `steps`. `labels` and `weights` have a row a record."""
    return read_ahead(lambda step: read_batch(clips, plan(step), labels, weights), steps)


def read_ahead[Tree](read: Callable[[int], Tree], steps: range) -> Iterator[Tree]:
    """`read(step)` for each step in order. Every step must give the same tree of types."""
    if not steps:
        return
    yield (first := read(steps[0]))
    tf = _tensorflow()
    blank = [np.zeros(0, leaf.dtype) for leaf in tf.nest.flatten(first)]
    failures: list[InputError] = []

    def fetch(step: int) -> list[np.ndarray]:
        try:
            return tf.nest.flatten(read(step))
        except InputError as error:  # TensorFlow would log it and bury it in an error of its own
            failures.append(error)
            return blank

    @tf.autograph.experimental.do_not_convert
    def fetch_tensors(step: Any) -> tuple[Any, ...]:
        return tuple(tf.numpy_function(fetch, [step], [x.dtype for x in blank], stateful=False))

    # The parallel map reads ahead by itself. A prefetch would log a warning at every slow step.
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    dataset = tf.data.Dataset.range(steps.start + 1, steps.stop).with_options(options)
    dataset = dataset.map(fetch_tensors, num_parallel_calls=_READERS, deterministic=True)
    for leaves in dataset.as_numpy_iterator():
        if failures:
            raise failures[0]
        yield tf.nest.pack_sequence_as(first, leaves)


def read_batch(
    clips: Clips,
    plan: Plan,
    labels: Int[np.ndarray, " examples"] | None = None,
    weights: Float[np.ndarray, " examples"] | None = None,
) -> Batch:
    """One read a clip, straight into its padded row."""
    inputs = np.zeros((plan.rows, plan.size, *clips.step_shape), clips.dtype)
    lengths = np.minimum(clips.lengths[plan.clips] - plan.starts, plan.size)
    offsets = clips.offsets[plan.clips] + plan.starts * clips.step_bytes
    shards = clips.shards[plan.clips]
    for shard in np.unique(shards) if clips.files else ():
        path = clips.files[shard]
        try:
            with path.open("rb", buffering=0) as file:
                for row in np.flatnonzero((shards == shard) & (lengths > 0)):
                    target = inputs[row, : lengths[row]]
                    file.seek(offsets[row])
                    if file.readinto(target.data) != target.nbytes:
                        raise InputError(f"{path}: was cut short while it was being read")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    def column(values: Any, dtype: type) -> np.ndarray:
        padded: np.ndarray = np.zeros(plan.rows, dtype)
        padded[: len(plan.clips)] = values
        return padded

    owners = clips.owners[plan.clips]
    return Batch(
        inputs,
        column(clips.gains[plan.clips], np.float32),
        column(lengths, np.int32),
        column(0 if labels is None else labels[owners], np.int32),
        column(1 if weights is None else weights[owners], np.float32),
    )


def read_clip(clips: Clips, row: int) -> Float[np.ndarray, "time ..."]:
    plan = Plan(1, int(clips.lengths[row]), np.array([row]), np.zeros(1, int))
    return np.asarray(read_batch(clips, plan).values()[0])


@functools.cache
def _tensorflow() -> Any:
    """Imported late, as it takes seconds, and kept off the accelerators, which are JAX's."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # no arithmetic runs here; it only logs
    import tensorflow as tf

    with contextlib.suppress(RuntimeError):  # the caller's own TensorFlow is already running
        for kind in ("GPU", "TPU"):
            tf.config.set_visible_devices([], kind)
    return tf
