"""Which clips make each batch: a pure function of the seed and the step.

So a run resumes from its step alone, and every device and host agrees on each batch's shape.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from serjax.records.clips import Clips, Column

# A bucket that saves less than this share of the work does not pay for its compilation.
_WORTHWHILE_SAVING = 0.02


class Plan(NamedTuple):
    """A batch of shape (rows, size), of which `clips` fill the first rows."""

    rows: int
    size: int
    clips: Column
    starts: Column


def bucket_sizes(lengths: Column, most: int) -> Int[np.ndarray, " buckets"]:
    """At most `most` padded lengths, each added where it saves the most padding."""
    ordered = np.sort(np.maximum(lengths, 1)).astype(np.int64)
    sizes = ordered[-1:]
    while len(sizes) < most:
        bucket = np.searchsorted(sizes, ordered)
        rank = np.arange(1, len(ordered) + 1) - np.searchsorted(bucket, bucket)
        savings = rank * (sizes[bucket] - ordered)
        if savings.max() <= _WORTHWHILE_SAVING * ordered.sum():
            break
        sizes = np.union1d(sizes, ordered[savings.argmax()])
    return sizes


class TrainingOrder:
    """Each epoch has every example once: one piece of it, cropped to the largest size."""

    def __init__(
        self,
        clips: Clips,
        examples: Int[np.ndarray, " examples"],
        sizes: Int[np.ndarray, " buckets"],
        batch_size: int,
        seed: int,
    ) -> None:
        self._lengths, self._sizes, self._batch_size = clips.lengths, sizes, batch_size
        self._first = np.searchsorted(clips.owners, examples, "left")
        self._stop = np.searchsorted(clips.owners, examples, "right")
        self._seed = seed
        self._epochs: dict[int, list[Plan]] = {}
        self.steps_per_epoch = -(-len(examples) // batch_size)

    def __call__(self, step: int) -> Plan:
        epoch, position = divmod(step, self.steps_per_epoch)
        plans = self._epochs.get(epoch)  # held locally, since several readers call at once
        if plans is None:
            plans = self._plan_epoch(epoch)
            self._epochs = {e: p for e, p in self._epochs.items() if e == epoch - 1} | {
                epoch: plans
            }
        return plans[position]

    def _plan_epoch(self, epoch: int) -> list[Plan]:
        random = np.random.default_rng([self._seed, epoch])
        clips = random.permutation(random.integers(self._first, self._stop))
        lengths = np.minimum(self._lengths[clips], self._sizes[-1])
        starts = random.integers(self._lengths[clips] - lengths + 1)
        sizes = self._sizes[np.searchsorted(self._sizes, lengths)]
        # Even splitting spreads the shortfall, so that no step rests on one or two examples.
        batches = np.array_split(np.argsort(sizes, kind="stable"), self.steps_per_epoch)
        return [
            Plan(self._batch_size, int(sizes[members].max()), clips[members], starts[members])
            for members in (batches[i] for i in random.permutation(len(batches)))
        ]


def whole_clip_plans(
    lengths: Column, wanted: Column, sizes: Int[np.ndarray, " buckets"], budget: int
) -> Sequence[Plan]:
    """Every wanted clip once, uncropped, in batches of about `budget` steps of time."""
    buckets, plans = np.searchsorted(sizes, lengths), []
    for bucket, size in enumerate(sizes.tolist()):
        # Rows do not depend on which clips are wanted, so that folds share compiled programs.
        rows = int(np.clip(budget // size, 1, max(np.sum(buckets == bucket), 1)))
        members = wanted[buckets[wanted] == bucket]
        for start in range(0, len(members), rows):
            clips = members[start : start + rows]
            plans.append(Plan(rows, size, clips, np.zeros_like(clips)))
    return plans
