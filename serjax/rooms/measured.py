"""Measured responses, in the place of simulated ones.

A folder is a room. Each sound file in it is one place of a source, with a track a microphone.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError, name_some
from serjax.core.geometry import Positions, plane_wave_delays
from serjax.core.scenes import Room
from serjax.rooms.config import RoomsConfig

Responses = Float[np.ndarray, "channel tap"]

_LONGEST_SECONDS = 3
_DIRECT_TAPS = 40  # 2.5 ms on either side of the first arrival
_LEAD_TAPS = 64  # are kept before the earliest arrival
_AZIMUTHS = np.arange(0, 360, 0.5)


class Source(NamedTuple):
    responses: Responses
    direct_path: Responses
    azimuth: float
    t60: float


def analyse(responses: Responses, array: Positions, name: object) -> Source:
    """Finds the direct path and its direction in one file's responses, at 16 kHz."""
    if len(responses) != len(array):
        raise InputError(
            f"{name}: has {len(responses)} tracks, but the array has {len(array)} microphones. "
            "rooms.channels picks tracks"
        )
    sizes = np.abs(responses)
    if not sizes.any(axis=1).all():
        raise InputError(f"{name}: has a silent track")
    # An echo can be stronger than the direct path, so take the first peak that comes close.
    onsets = (sizes > 0.5 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    arrivals = onsets + [row[at : at + 4].argmax() for row, at in zip(sizes, onsets, strict=True)]
    misfit = np.var(plane_wave_delays(array, _AZIMUTHS) - arrivals / SAMPLE_RATE, axis=1)
    azimuth = _AZIMUTHS[np.argmax(misfit <= misfit.min() * (1 + 1e-9))]  # the first of two mirrors
    start = max(0, arrivals.min() - _LEAD_TAPS)
    kept = responses[:, start : start + _LONGEST_SECONDS * SAMPLE_RATE] / sizes.max()
    distance = np.abs(np.arange(kept.shape[1]) - (arrivals - start)[:, None])
    direct = kept * np.clip((_DIRECT_TAPS - distance) / 8, 0, 1)
    early = direct[:, : arrivals.max() - start + _DIRECT_TAPS]
    return Source(kept, early, float(azimuth), _t60(kept[0]))


def draw_rooms(
    rooms: dict[Path, list[Source]], array: Positions, config: RoomsConfig, seed: tuple[int, ...]
) -> Iterator[Room]:
    """Without end: three places in one room, with the two talkers' far enough apart."""
    pairs = [
        (sources, first, second)
        for sources in rooms.values()
        for first, second in itertools.combinations(range(len(sources)), 2)
        if len(sources) > 2 and _apart(sources[first], sources[second], config)
    ]
    if not pairs:
        raise InputError(
            f"{name_some(rooms or [config.measured])}: a room needs three responses or more, "
            f"of which two are {config.separation[0]:g} to {config.separation[1]:g} degrees apart"
        )
    everything = list(itertools.chain(*rooms.values()))
    taps = max(source.responses.shape[1] for source in everything)
    early = max(source.direct_path.shape[1] for source in everything)
    for number in itertools.count():
        random = np.random.default_rng([*seed, number])
        sources, *talkers = pairs[random.integers(len(pairs))]
        noise = random.choice(np.setdiff1d(range(len(sources)), talkers))
        responses, direct, azimuths, t60 = zip(
            *(sources[i] for i in (*talkers, noise)), strict=True
        )
        yield Room(
            _stacked(responses, taps),
            _stacked(direct, early),
            array.astype(np.float32),
            np.asarray(len(array), np.int32),
            np.array(azimuths, np.float32),
            np.asarray(np.mean(t60), np.float32),
        )


def _apart(first: Source, second: Source, config: RoomsConfig) -> bool:
    gap = abs((first.azimuth - second.azimuth + 180) % 360 - 180)
    return config.separation[0] <= gap <= config.separation[1]


def _stacked(responses: tuple[Responses, ...], taps: int) -> Float[np.ndarray, "3 channel tap"]:
    padded = [np.pad(each, ((0, 0), (0, taps - each.shape[1]))) for each in responses]
    return np.array(padded, np.float16)


def _t60(response: Float[np.ndarray, " tap"]) -> float:
    """From the time in which Schroeder's integral falls from -5 to -25 dB."""
    left = np.cumsum(response[::-1].astype(np.float64) ** 2)[::-1]
    during = (left < 10**-0.5 * left[0]) & (left > 10**-2.5 * left[0])
    return 3 * during.sum() / SAMPLE_RATE
