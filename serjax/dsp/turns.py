"""From `steered_power` to the direction of whoever has the floor. This runs on the host."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy  # which loads ndimage on first use, and so spares mono files a fifth of a second
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from serjax.dsp.localisation import AZIMUTHS, LOOK_AHEAD

Evidence = Float[np.ndarray, "time bearing"]

_FAINT = 0.1  # a frame's peak, in votes; stray points of noise give less
_CLEAR = 0.5  # votes
_LARGEST_STEP = 6.0  # from one frame's votes to the next's
_SWITCH_COST = 3.5  # about one clear syllable
_TWO_TURNS = 95  # frames from the first onset of a one-second turn to the last of the next
_SECOND = 63  # frames
_SPEECH_FRAMES = 4.0  # clear onsets in a second; a clock or a dripping tap has fewer
_LIVE_FRAMES = 2.5  # the lead in clear onsets that moves a live heading
_LIVE_DECAY = 0.98  # for each frame, so that stray sounds never add up to a turn
_UNSETTLED = LOOK_AHEAD + 3  # a window's last frames, which look ahead into its padding


class Heading(NamedTuple):
    """What a live stream carries from one window to the next."""

    azimuth: float = math.nan
    leads: Float[np.ndarray, " bearing"] | float = 0.0  # each bearing's recent gain on `azimuth`


def follow_turns(
    power: ArrayLike, levels: ArrayLike, previous: float = math.nan
) -> Float[np.ndarray, " time"]:
    """An azimuth in degrees for each frame, constant through each turn.

    Args:
        power: `steered_power` of one recording, (time, bearing).
        levels: Its `frame_levels`, which show the pauses and who is louder.
        previous: Where the piece before this one ended. It holds until somebody else speaks.
            With none, and no onset anywhere, the result is NaN.
    """
    votes = _contrast(power)
    speaking = _speaking(votes)
    if speaking.any() or not math.isnan(previous):  # or else faint speech is the best there is
        votes *= speaking[:, None]
    if not votes.any():
        return np.full(len(votes), previous)
    levels = np.asarray(levels, np.float64)
    levels = levels / levels[votes.any(axis=1)].mean()
    # The earlier talker enters as one more frame, worth just what it costs to leave them.
    held = _SWITCH_COST * (np.arange(len(AZIMUTHS)) == _bearing(previous))
    evidence, levels = np.vstack([held, _compressed(votes)]), np.append(1, levels)

    edges = _join_overlaps(evidence, _viterbi_edges(evidence))
    loudness = np.sqrt(scipy.ndimage.maximum_filter1d(levels, 5, origin=-2))  # just after an onset
    talkers = [_best(total) for total in np.add.reduceat(loudness[:, None] * evidence, edges[:-1])]
    for turn, (old, new) in enumerate(itertools.pairwise(talkers), start=1):
        both = slice(edges[turn - 1], edges[turn + 1])
        edges[turn] = both.start + _pause(evidence[both, old] - evidence[both, new], levels[both])
    return np.repeat(AZIMUTHS[talkers], np.diff(edges))[1:]


def follow_live(power: ArrayLike, fresh: int, heading: Heading | None = None) -> Heading:
    """The heading after a window whose end has moved on by `fresh` frames.

    The window needs 25 frames more than that, or 0.4 s, to tell which sounds are new. The
    azimuth is NaN until somebody has spoken, and moves once another direction has a clear lead.
    """
    azimuth, leads = heading or Heading()
    for frame in _clarity(_contrast(power))[-fresh - _UNSETTLED : -_UNSETTLED]:
        bearing = _bearing(azimuth)
        held, cost = (0, _LIVE_FRAMES / 2) if bearing is None else (frame[bearing], _LIVE_FRAMES)
        leads = np.maximum(_LIVE_DECAY * leads + frame - held, 0)
        if leads.max() > cost:
            azimuth, leads = float(AZIMUTHS[_best(leads)]), 0.0
    return Heading(azimuth, leads)


def _contrast(power: ArrayLike) -> Evidence:
    """The votes that favour one bearing over the others, and may be a talker's."""
    votes = np.asarray(power, np.float64)
    if votes.ndim != 2 or votes.shape[1] != len(AZIMUTHS):
        raise ValueError(f"expected (time, {len(AZIMUTHS)} bearings), not shape {votes.shape}")
    votes = votes - votes.mean(axis=1, keepdims=True)
    votes *= 1 - _FAINT / np.maximum(votes.max(axis=1, keepdims=True), _FAINT)
    # A syllable's onset takes a few frames. What stands alone is a click, whatever its size.
    padded, times = np.pad(votes, [(1, 1), (0, 0)]), np.arange(len(votes))
    beside = padded[[times, times + 2], votes.argmax(axis=1)].max(axis=0, initial=0)
    most = _LARGEST_STEP * beside + _CLEAR
    return votes * (most / np.maximum(votes.max(axis=1), most))[:, None]


def _compressed(votes: Evidence) -> Evidence:
    """Several syllables should outweigh one bang."""
    return votes / np.sqrt(votes.max(axis=1, keepdims=True) + _FAINT)


def _clarity(votes: Evidence) -> Evidence:
    """Near 1 at the bearing of any clear onset, however loud."""
    return votes / (votes.max(axis=1, keepdims=True) + _CLEAR)


def _speaking(votes: Evidence) -> Bool[np.ndarray, " time"]:
    """The seconds with many onsets from one side. Stray ones would add up over a long pause."""
    counts = _SECOND * scipy.ndimage.uniform_filter1d(_clarity(votes), _SECOND, 0, mode="constant")
    return scipy.ndimage.maximum_filter1d(counts.max(axis=1) > _SPEECH_FRAMES, _SECOND)


def _viterbi_edges(evidence: Evidence) -> list[int]:
    """Where the path with the most evidence, less a cost for each switch, changes bearing."""
    scores, carried = np.empty_like(evidence), np.zeros(evidence.shape[1])
    for time, frame in enumerate(evidence):
        scores[time] = carried + frame
        carried = np.maximum(scores[time] - scores[time].max(), -_SWITCH_COST)
    beaten = scores < scores.max(axis=1, keepdims=True) - _SWITCH_COST
    edges = [len(evidence)]
    while edges[0]:
        last = edges[0] - 1
        before = np.flatnonzero(beaten[:last, scores[last].argmax()])
        edges.insert(0, int(before[-1]) + 1 if before.size else 0)
    return edges


def _join_overlaps(evidence: Evidence, edges: list[int]) -> list[int]:
    """Drops, worst first, the switches between talkers who do not really take turns."""
    while len(edges) > 2:
        apart = [
            _frames_apart(evidence[start:middle], evidence[middle:stop])
            for start, middle, stop in zip(edges, edges[1:], edges[2:], strict=False)
        ]
        if min(apart) >= _TWO_TURNS:
            break
        edges = np.delete(edges, np.argmin(apart) + 1).tolist()
    return edges


def _frames_apart(first: Evidence, second: Evidence) -> float:
    """How long two turns last together, marked down as one talker is heard in the other's."""
    talkers = [_best(turn.sum(axis=0)) for turn in (first, second)]
    if talkers[0] == talkers[1]:
        return -math.inf
    fits = np.maximum(np.vstack([first, second])[:, talkers], 0)
    margins, switch = fits[:, 0] - fits[:, 1], len(first)
    margins[switch:] *= -1  # now positive for the talker whose turn it is
    own, other = (np.split(np.maximum(side, 0), [switch]) for side in (margins, -margins))
    sizes = np.array([turn.sum() for turn in own]) + 1e-9
    interrupted = np.array([turn.sum() for turn in other]) / sizes
    # A quiet talker hardly dents a loud one's turn, so weigh that against their own turn too.
    spilled = np.array([other[1][: 2 * _SECOND].sum(), other[0][-2 * _SECOND :].sum()]) / sizes
    heard = np.concatenate(own).cumsum()
    start, stop = np.searchsorted(heard, [0.02 * heard[-1], 0.98 * heard[-1]])
    return (stop - start) * (1 - max(2 * interrupted.max(), 1.5 * spilled.max()))


def _pause(margins: Float[np.ndarray, " time"], levels: Float[np.ndarray, " time"]) -> int:
    """A quiet frame with the old talker's onsets before it and the new one's after it."""
    gathered = margins[:-1].cumsum()
    quiet = -2 * np.log(scipy.ndimage.uniform_filter1d(levels, 7)[1:] + 1e-4)
    late = np.arange(len(quiet)) / _SECOND  # a long pause belongs to whoever spoke last
    fair = gathered >= gathered.max() - _SWITCH_COST
    return 1 + int(np.where(fair, gathered + quiet + late, -np.inf).argmax())


def _best(scores: Float[np.ndarray, " bearing"]) -> int:
    """Of mirror images, which differ only by rounding, the first."""
    return int(np.argmax(scores >= scores.max() - 1e-4 * np.ptp(scores)))


def _bearing(azimuth: float) -> int | None:
    return None if math.isnan(azimuth) else round(azimuth / AZIMUTHS[1]) % len(AZIMUTHS)
