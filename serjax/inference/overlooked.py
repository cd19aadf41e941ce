"""Finds the turns that an enhancer took away, so that they can be heard again by themselves.

With no direction given, it may settle on one talker of a piece and mute another who speaks alone.
"""

import numpy as np
import scipy
from jaxtyping import Float, Float32

Signal = Float[np.ndarray, " samples"]

_FRAME_SECONDS = 0.032
_SMOOTHING, _SHORTEST_TURN = 15, 12  # frames
_MUTED, _KEPT = 0.125, 0.4  # shares of the power that stands out from the background
_FAINTEST = 0.03  # of the loudest output, in power
_WATCHED_SECONDS, _SETTLING_SECONDS = 6, 1.0


def overlooked(heard: Signal, kept: Signal, rate: int) -> Float32[np.ndarray, " samples"] | None:
    """A gate that is open where the microphone `heard` something loud, and little was `kept`."""
    size = round(_FRAME_SECONDS * rate)
    count = len(heard) // size
    before, after = (x[: count * size].reshape(count, size).var(axis=1) for x in (heard, kept))
    if np.count_nonzero(before) < 2 * _SHORTEST_TURN:
        return None
    background = 2 * np.quantile(before[before > 0], 0.1)
    before, after = (
        scipy.ndimage.uniform_filter1d(x, _SMOOTHING, output=np.float64)
        for x in (np.maximum(before - background, 0), after)
    )
    muted = (after < _MUTED * before) & (before > _FAINTEST * after.max())
    turns = scipy.ndimage.binary_opening(muted, np.ones(_SHORTEST_TURN))
    if not turns.any():
        return None
    # A turn's soft beginning and end go with it.
    turns = scipy.ndimage.binary_propagation(turns, mask=after < _KEPT * before)
    centres = (np.arange(count) + 0.5) * size
    return np.interp(np.arange(len(heard)), centres, turns).astype(np.float32)


class LiveWatch:
    """Says when a stream is muting a turn. Its start is lost, but the rest can be saved."""

    def __init__(self, rate: int) -> None:
        self._rate, self._recent, self._since = rate, np.zeros((2, 0), np.float32), 0

    def __call__(self, heard: Signal, kept: Signal) -> bool:
        """Takes the samples that are new."""
        both = np.hstack([self._recent, [heard, kept]])
        self._recent, self._since = (
            both[:, -_WATCHED_SECONDS * self._rate :],
            self._since + len(kept),
        )
        if self._since < _SETTLING_SECONDS * self._rate:
            return False
        gate = overlooked(self._recent[0], self._recent[1], self._rate)
        if gate is None or not gate[-1]:
            return False
        self._since = 0
        return True
