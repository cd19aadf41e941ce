"""The benchmarks' mixtures: held-out speakers, rooms and noise, with a real array's errors."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import load_config
from serjax.dsp.mixing import Mixture
from serjax.experiments.simulation import SimulationConfig, fixed_mixtures
from serjax.experiments.splits import Examples
from serjax.experiments.stages import Stages
from serjax.media.audio import find_sound_files, read_audio, resample
from serjax.preparation.noise import Noise
from serjax.records.index import Records

COCKTAIL = (
    *("rooms.separation=15,180", "rooms.test_count=48"),
    *("mixing.direction_error=5", "mixing.gain_error=1"),
)


def find_clips(folder: Path) -> list[Path]:
    """Video files are left out: the corpora's face videos have no sound."""
    return [path for path in find_sound_files(folder) if path.suffix.lower() != ".mp4"]


def read_clip(path: Path) -> np.ndarray:
    audio, rate = read_audio(path)
    return resample(audio, rate, SAMPLE_RATE)[0]


def array_key(positions: np.ndarray, folder: Path) -> str:
    path = folder / f"array-{len(positions)}.txt"
    np.savetxt(path, positions)
    return f"rooms.array={path}"


def ring(count: int, radius: float) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)


def mixtures(
    records: Records,
    noise: Noise,
    keys: Sequence[str],
    examples: Examples,
    pool: Examples | None = None,
    cache: Path | None = None,
) -> Iterator[Mixture]:
    """A mixture of each example, with interferers from `pool`. `keys` are `serjax simulate`'s.

    The noise is the first fold's test share, which the shipped enhancer never heard.
    """
    config = load_config(SimulationConfig, None, keys)
    pool = examples if pool is None else pool
    rooms = dataclasses.replace(config.rooms, test_count=min(config.rooms.test_count, len(pool)))
    with tempfile.TemporaryDirectory() as scratch:
        stages = Stages(records, noise, rooms, cache or Path(scratch), seed=config.seed)
        stage = stages.of(1, "test", pool)
        for mixture, _ in fixed_mixtures(
            stage, stage.clips.of(examples), config.mixing, config.seed
        ):
            yield mixture
