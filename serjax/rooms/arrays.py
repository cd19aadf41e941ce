"""Arrays drawn at random, for training an enhancer that must work with any."""

import numpy as np

from serjax.core.geometry import PRESETS, Positions, load_array

MOST_MICROPHONES = 16
_COUNTS = (2, 2, 3, 4, 4, 4, 5, 6, 6, 6, 7, 8, 8, 8, 10, 12, 14, 16)  # as common as they are sold
_PRESET_SHARE = 0.3


def draw_array(random: np.random.Generator) -> Positions:
    """A preset, a line, a ring or a cloud, with its channels in any order."""
    if random.uniform() < _PRESET_SHARE:
        positions = load_array(_draw_preset(random))
        return positions if random.uniform() < 0.7 else random.permutation(positions)
    count = int(random.choice(_COUNTS))
    shape = (_line, _ring, _cloud)[random.integers(3)]
    return random.permutation(shape(count, random))


def _draw_preset(random: np.random.Generator) -> str:
    """In proportion to their microphones."""
    counts = np.array([len(load_array(name)) for name in PRESETS])
    return str(random.choice(list(PRESETS), p=counts / counts.sum()))


def _line(count: int, random: np.random.Generator) -> Positions:
    gaps = _log_uniform(0.015, min(0.2, 0.8 / count), random) * np.ones(count)
    if random.uniform() < 0.5:
        gaps *= random.uniform(0.4, 1.6, count)
    return np.cumsum(gaps)[:, None] * [1, 0, 0]


def _ring(count: int, random: np.random.Generator) -> Positions:
    on_ring = count - (count > 4 and random.uniform() < 0.3)  # the other lies at the centre
    angles = 2 * np.pi * np.arange(count) / on_ring
    ring = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    return ring * _log_uniform(0.025, 0.13, random) * (np.arange(count) < on_ring)[:, None]


def _cloud(count: int, random: np.random.Generator) -> Positions:
    depth = random.choice([0, random.uniform()])
    return random.uniform(-0.5, 0.5, (count, 3)) * _log_uniform(0.06, 0.5, random) * [1, 1, depth]


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
