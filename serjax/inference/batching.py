"""Gathers inputs of one shape into batches, which a device works through faster."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.pieces import PIECE_SAMPLES, Audio, pad_to_bucket
from serjax.parallel.devices import batch_seconds


def padded_piece(piece: Audio, least: int = 0) -> tuple[Audio, np.int32]:
    return pad_to_bucket(piece, PIECE_SAMPLES, least), np.int32(len(piece))


def _rows_by_length(inputs: Any) -> int:
    """For inputs that start with a waveform."""
    return batch_seconds() * SAMPLE_RATE // max(len(inputs[0]), SAMPLE_RATE)


@dataclasses.dataclass
class Pending:
    """One input's place in a batch. It has a result once the batcher has been flushed."""

    inputs: Any
    outputs: Any = None
    row: int = 0

    def result(self) -> Any:
        return jax.tree.map(lambda x: np.asarray(x)[self.row], self.outputs)


class Batcher:
    """A batch has one row or a shape's full count, so each shape compiles two programs at most."""

    def __init__(
        self, function: Callable[[Any], Any], rows_for: Callable[[Any], int] = _rows_by_length
    ) -> None:
        self._function, self._rows_for = function, rows_for
        self._waiting: dict[object, list[Pending]] = collections.defaultdict(list)
        self._running: Any = None

    def add(self, inputs: Any) -> Pending:
        leaves, structure = jax.tree.flatten(inputs)
        key = structure, tuple(np.shape(leaf) for leaf in leaves)
        self._waiting[key].append(pending := Pending(inputs))
        if len(self._waiting[key]) >= self._rows_for(inputs):
            self._run(self._waiting.pop(key))
        return pending

    def flush(self) -> None:
        while self._waiting:
            for pending in self._waiting.popitem()[1]:
                self._run([pending])

    def _run(self, batch: list[Pending]) -> None:
        stacked = jax.tree.map(lambda *rows: np.stack(rows), *(each.inputs for each in batch))
        # The host reads the next files meanwhile, but never runs more than a batch ahead.
        jax.block_until_ready(self._running)
        self._running = self._function(stacked)
        for row, pending in enumerate(batch):
            pending.inputs, pending.outputs, pending.row = None, self._running, row
