"""Measured responses, in the place of simulated ones.

A folder is a room. Each sound file in it is one place of a source, with a track a microphone.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE, SPEED_OF_SOUND
from serjax.core.errors import InputError, name_some
from serjax.core.geometry import Positions
from serjax.core.scenes import Room
from serjax.rooms.config import RoomsConfig

Responses = Float[np.ndarray, "channel tap"]

_LONGEST_SECONDS = 3
_DIRECT_TAPS = 40  # 2.5 ms on either side of the first arrival
_LEAD_TAPS = 64  # are kept before the earliest arrival
_AZIMUTHS, _METRES = np.arange(360.0), np.geomspace(0.2, 10, 12)
_HERTZ = np.linspace(300, 7000, 64)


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
    start = max(0, arrivals.min() - _LEAD_TAPS)
    kept = responses[:, start : start + _LONGEST_SECONDS * SAMPLE_RATE] / sizes.max()
    distance = np.abs(np.arange(kept.shape[1]) - (arrivals - start)[:, None])
    direct = kept * np.clip((_DIRECT_TAPS - distance) / 8, 0, 1)
    early = direct[:, : arrivals.max() - start + _DIRECT_TAPS]
    return Source(kept, early, _azimuth(early, array), _t60(kept[0]))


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


def _azimuth(direct_path: Responses, array: Positions) -> float:
    """Of the point whose waves fit the phases best. A near source's are no plane waves."""
    times = np.arange(direct_path.shape[1]) / SAMPLE_RATE
    phases = np.exp(1j * np.angle(direct_path @ np.exp(-2j * np.pi * np.outer(times, _HERTZ))))
    angles = np.radians(_AZIMUTHS)
    headings = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)

    def fit(metres: float) -> Float[np.ndarray, " azimuth"]:
        paths = np.linalg.norm(metres * headings[:, None] + array.mean(axis=0) - array, axis=2)
        advances = np.exp(2j * np.pi * paths[..., None] / SPEED_OF_SOUND * _HERTZ)
        return np.square(np.abs((advances * phases).sum(axis=1))).sum(axis=1)

    fits = np.max([fit(metres) for metres in _METRES], axis=0)
    return float(_AZIMUTHS[np.argmax(fits >= fits.max() * (1 - 1e-9))])  # the first of two mirrors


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
