"""Seeded room mixtures with a known target, in the ranges of the cocktail-party paper.

Simulating a room takes far longer than mixing in it, so draw a few rooms and reuse them:

    rooms = simulate_rooms(load_array("linear15"), count=8, seed=0)
    for scene in make_scenes(rooms, targets, interferers, noises, seed=0): ...
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyroomacoustics
import scipy.signal
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.media.audio import read_audio, resample

Clip = Float[np.ndarray, " samples"]
Responses = Float[np.ndarray, "mics taps"]

ROOM_METRES = ((4, 4, 3), (10, 10, 6))
T60_SECONDS = (0.14, 0.92)
DISTANCE_METRES = (1, 5)
SIR_DB = (-6, 6)
SNR_DB = (0, 20)
OVERLAP = (0.6, 1)
MIN_SEPARATION_DEGREES = 15
IMAGE_ORDER = 40
_WALL_MARGIN_METRES = 0.4
# Video files are left out: the corpora's face videos have no sound.
_CLIP_SUFFIXES = {".flac", ".ogg", ".opus", ".wav"}


@dataclasses.dataclass(frozen=True)
class Room:
    target: Responses
    interferer: Responses
    noise: Responses
    direct_path: Responses
    direction: float
    """The target's azimuth in degrees, from the array's centre."""
    t60: float


@dataclasses.dataclass(frozen=True)
class Scene:
    mixture: Float[np.ndarray, "mics samples"]
    target: Clip
    """The target's direct path at the first microphone, aligned with the mixture."""
    direction: float


def find_clips(paths: Sequence[Path]) -> list[Path]:
    """The audio files among the paths and beneath them, in a fixed order."""
    found = (file for path in paths for file in [path, *path.rglob("*")])
    return sorted(file for file in found if file.suffix.lower() in _CLIP_SUFFIXES)


def read_clip(path: Path) -> Clip:
    audio, rate = read_audio(path)
    return resample(audio, rate, SAMPLE_RATE)[0]


def simulate_rooms(positions: Float[np.ndarray, "mics 3"], count: int, seed: int) -> list[Room]:
    """Shoebox rooms whose T60s are spread evenly over the range."""
    t60s = T60_SECONDS[0] + np.ptp(T60_SECONDS) * (np.arange(count) + 0.5) / count
    return [
        simulate_room(positions, t60, np.random.default_rng([seed, index]))
        for index, t60 in enumerate(t60s)
    ]


def simulate_room(
    positions: Float[np.ndarray, "mics 3"], t60: float, rng: np.random.Generator
) -> Room:
    size, absorption, centre, azimuths, sources = _draw_layout(t60, rng)

    def responses(source: np.ndarray, order: int) -> Responses:
        material = pyroomacoustics.Material(absorption)
        room = pyroomacoustics.ShoeBox(size, SAMPLE_RATE, max_order=order, materials=material)
        room.add_source(source)
        room.add_microphone_array((centre + positions - positions.mean(axis=0)).T)
        room.compute_rir()
        taps = max(len(response) for (response,) in room.rir)
        return np.stack([_fit(response, taps) for (response,) in room.rir]).astype(np.float32)

    target, interferer, noise = (responses(source, IMAGE_ORDER) for source in sources)
    return Room(target, interferer, noise, responses(sources[0], 0), float(azimuths[0]), t60)


def make_scenes(
    rooms: Sequence[Room],
    targets: Sequence[Clip],
    interferers: Sequence[Clip] | None,
    noises: Sequence[Clip],
    seed: int,
) -> Iterator[Scene]:
    """One scene for each target, with the interferer of the same index and a drawn noise."""
    for index, target in enumerate(targets):
        rng = np.random.default_rng([seed, index])
        interferer = None if interferers is None else interferers[index]
        noise = noises[rng.integers(len(noises))]
        yield mix(rooms[index % len(rooms)], target, interferer, noise, rng)


def mix(
    room: Room,
    target: Clip,
    interferer: Clip | None,
    noise: Clip,
    rng: np.random.Generator,
    snr_db: float | None = None,
) -> Scene:
    """Ratios are those of the reverberant signals at the first microphone."""
    samples = len(target)
    speech = _reverberate(target, room.target)

    def below_speech(image: np.ndarray, decibels: float) -> np.ndarray:
        return image * speech[0].std() / max(image[0].std(), 1e-10) * 10 ** (-decibels / 20)

    snr_db = rng.uniform(*SNR_DB) if snr_db is None else snr_db
    mixture = speech + below_speech(_reverberate(np.resize(noise, samples), room.noise), snr_db)
    # Real microphones hiss. Without that, a large array could null a few sources perfectly.
    mixture += below_speech(rng.standard_normal(speech.shape), 40)
    if interferer is not None:
        overlap = int(samples * rng.uniform(*OVERLAP))
        placed = _fit(np.resize(interferer, overlap), samples)
        placed = np.roll(placed, rng.integers(samples - overlap + 1))
        mixture += below_speech(_reverberate(placed, room.interferer), rng.uniform(*SIR_DB))
    gain = 0.5 / np.abs(mixture).max()
    direct = _reverberate(target, room.direct_path[:1])[0]
    return Scene(np.float32(gain) * mixture, np.float32(gain) * direct, room.direction)


def _draw_layout(
    t60: float, rng: np.random.Generator
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray, np.ndarray]:
    """Draws until the room can have this T60 and holds the array and all three sources."""
    while True:
        size = rng.uniform(*ROOM_METRES)
        centre = np.append(rng.uniform(1, size[:2] - 1), rng.uniform(1, 2))
        # A line cannot tell front from back, so all sources are in front of it.
        azimuths = rng.uniform(0, 180, 3)
        headings = np.stack([np.cos(np.radians(azimuths)), np.sin(np.radians(azimuths)), [0] * 3])
        sources = centre + (headings * rng.uniform(*DISTANCE_METRES, 3)).T
        inside = (np.minimum(sources, size - sources) > _WALL_MARGIN_METRES).all()
        if inside and abs(azimuths[0] - azimuths[1]) >= MIN_SEPARATION_DEGREES:
            try:
                absorption, _ = pyroomacoustics.inverse_sabine(t60, size)
            except ValueError:
                continue
            return size, absorption, centre, azimuths, sources


def _reverberate(clip: Clip, responses: Responses) -> Float[np.ndarray, "mics samples"]:
    image = scipy.signal.fftconvolve(clip[None].astype(np.float32), responses, axes=1)
    return image[:, : len(clip)]


def _fit(signal: np.ndarray, length: int) -> np.ndarray:
    return np.pad(signal, (0, length - len(signal)))
