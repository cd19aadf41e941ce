"""Frames at a steady rate, read only as far ahead as they are asked for."""

import itertools
import math
from collections.abc import Iterator

import numpy as np


class Frames:
    def __init__(self, source: Iterator[np.ndarray], rate: float) -> None:
        self._source, self.rate = source, rate
        self._held: list[np.ndarray] = []
        self._first = 0
        self.any_found = False  # among those read so far

    def lasts(self, seconds: float) -> bool:
        """Whether some frame comes at or after this time."""
        return self._reach(self._number(seconds) + 1)

    def duration(self) -> float:
        """Of what has been read so far."""
        return (self._first + len(self._held)) / self.rate

    def between(self, start: float, end: float) -> list[np.ndarray]:
        """Those before `start` are forgotten."""
        first, stop = self._number(start), self._number(end)
        self._reach(stop)
        gone = min(max(first - self._first, 0), len(self._held))
        self._held, self._first = self._held[gone:], self._first + gone
        return self._held[: max(stop - self._first, 0)]

    def _number(self, seconds: float) -> int:
        return max(math.ceil(seconds * self.rate - 1e-6), 0)

    def _reach(self, count: int) -> bool:
        new = list(itertools.islice(self._source, max(count - self._first - len(self._held), 0)))
        self._held += new
        self.any_found = self.any_found or any(map(np.any, new))
        return self._first + len(self._held) >= count
