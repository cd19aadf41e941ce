"""Where each clip's bytes lie. Records and caches of frozen stages are both read through this."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from serjax.core.pieces import piece_edges
from serjax.records.index import Records
from serjax.records.schema import FULL_SCALE, SAMPLE_TYPE

Column = Int[np.ndarray, " clips"]


@dataclasses.dataclass(frozen=True, eq=False)
class Clips:
    """A row is an example, or one piece of a long one. Its values lie in time order."""

    files: list[Path]
    dtype: np.dtype
    step_shape: tuple[int, ...]  # of one step in time
    owners: Column  # the example's row in the records, ascending
    shards: Column
    offsets: Column
    lengths: Column
    gains: Float[np.ndarray, " clips"]

    @property
    def step_bytes(self) -> int:
        return math.prod(self.step_shape) * self.dtype.itemsize

    def of(self, examples: Int[np.ndarray, " examples"]) -> Column:
        """The rows that belong to these examples."""
        return np.flatnonzero(np.isin(self.owners, examples))


def audio_clips(records: Records) -> Clips:
    """The audio of single-channel records. An example with none has one empty row."""
    edges = [
        piece_edges(length) if length else np.zeros(2, int) for length in records.lengths.tolist()
    ]
    owners = np.repeat(np.arange(len(records)), [len(bounds) - 1 for bounds in edges])
    starts = np.concatenate([bounds[:-1] for bounds in edges])
    dtype = np.dtype(SAMPLE_TYPE)
    return Clips(
        files=records.shard_paths,
        dtype=dtype,
        step_shape=(),
        owners=owners,
        shards=records.shards[owners],
        offsets=records.offsets[owners] + starts * dtype.itemsize,
        lengths=np.concatenate([bounds[1:] for bounds in edges]) - starts,
        gains=records.gains[owners] / FULL_SCALE,
    )


def empty_clips(lengths: Column) -> Clips:
    """A row for each record, with no values: for planning batches of what lies elsewhere."""
    zeros = np.zeros_like(lengths)
    owners, gains = np.arange(len(lengths)), np.ones(len(lengths), np.float32)
    return Clips([], np.dtype(np.float32), (0,), owners, zeros, zeros, lengths, gains)


def interleaved(parts: Sequence[Clips]) -> Clips:
    """The rows of all parts, with each example's together. Training draws one of them an epoch."""
    firsts = np.cumsum([0, *(len(part.files) for part in parts)])
    shards = [part.shards + first for part, first in zip(parts, firsts, strict=False)]
    order = np.argsort(np.concatenate([part.owners for part in parts]), kind="stable")
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts])[order]
        for name in ("owners", "offsets", "lengths", "gains")
    }
    files = [file for part in parts for file in part.files]
    shards_in_order = np.concatenate(shards)[order]
    return Clips(files, parts[0].dtype, parts[0].step_shape, shards=shards_in_order, **columns)
