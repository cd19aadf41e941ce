"""Where the walls, the array and the sources of a simulated room are."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SPEED_OF_SOUND
from serjax.core.errors import InputError
from serjax.core.geometry import Positions
from serjax.rooms.config import RoomsConfig

_WALL_MARGIN = 0.3  # metres
_NEAREST_SOURCE = 0.1  # metres from any microphone
_ARRAY_HEIGHT = (0.8, 1.8)
# The paper has as many mixtures between each two of these angles.
_SEPARATION_EDGES = (0, 15, 45, 90, 180)
_MOST_DRAWS = 20_000


class Layout(NamedTuple):
    size: Float[np.ndarray, " 3"]
    t60: float
    absorption: float
    microphones: Positions
    sources: Float[np.ndarray, "3 3"]
    azimuths: Float[np.ndarray, " 3"]


def shortest_t60(size: Float[np.ndarray, " 3"]) -> float:
    """By Sabine's formula, with walls that absorb everything."""
    surface = 2 * (size * np.roll(size, 1)).sum()
    return float(24 * np.log(10) * size.prod() / (SPEED_OF_SOUND * surface))


def draw_layout(config: RoomsConfig, array: Positions, random: np.random.Generator) -> Layout:
    """Draws again until the room can have its T60, and holds the array and the sources."""
    smallest = np.array([config.width[0], config.width[0], config.height[0]])
    if config.t60[1] < (least := shortest_t60(smallest)):
        raise InputError(
            f"rooms.t60: a room of {' x '.join(f'{side:g}' for side in smallest)} m cannot have a "
            f"T60 of {config.t60[1]:g} s; its minimum is {np.ceil(least * 1000) / 1000:g} s"
        )
    offsets = array - array.mean(axis=0)
    # Drawn once, since a room holds some separations more easily than others.
    separation = _draw_separation(config, random)
    for _ in range(_MOST_DRAWS):
        size = np.append(random.uniform(*config.width, 2), random.uniform(*config.height))
        t60 = random.uniform(*config.t60)
        centre = np.append(random.uniform(0, size[:2]), random.uniform(*_ARRAY_HEIGHT))
        azimuths = _draw_azimuths(offsets, separation, random)
        headings = np.stack([np.cos(np.radians(azimuths)), np.sin(np.radians(azimuths))], axis=1)
        level = headings * random.uniform(*config.distance, (3, 1))
        sources = centre + np.column_stack([level, random.uniform(*config.rise, 3)])
        points = np.concatenate([sources, centre + offsets])
        inside = (np.minimum(points, size - points) > _WALL_MARGIN).all()
        apart = np.linalg.norm(sources[:, None] - points[3:], axis=-1).min() > _NEAREST_SOURCE
        if inside and apart and t60 >= shortest_t60(size):
            return Layout(size, t60, shortest_t60(size) / t60, points[3:], sources, azimuths % 360)
    raise InputError(
        "rooms: hardly any room of this width and height holds the array and sources at this "
        f"distance and rise, with a T60 in this range (the smallest room's least is {least:.3f} s)"
    )


def _draw_separation(config: RoomsConfig, random: np.random.Generator) -> float:
    ends = np.interp(config.separation, _SEPARATION_EDGES, range(len(_SEPARATION_EDGES)))
    place = random.uniform(*ends)
    return float(np.interp(place, range(len(_SEPARATION_EDGES)), _SEPARATION_EDGES))


def _draw_azimuths(
    offsets: Positions, separation: float, random: np.random.Generator
) -> Float[np.ndarray, " 3"]:
    """A line cannot tell front from back, so its sources all lie on one side of it."""
    _, spreads, axes = np.linalg.svd(offsets[:, :2])
    if spreads[1] > 1e-3 * spreads[0]:
        first, start, noise = random.uniform(0, 360), 0, random.uniform(0, 360)
    else:
        start = np.degrees(np.arctan2(axes[0, 1], axes[0, 0])).round(6) % 180
        first, noise = random.uniform(0, 180 - separation), random.uniform(0, 180)
    return start + np.append(random.permutation([first, first + separation]), noise)
