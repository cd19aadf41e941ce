"""Microphone arrays: where each channel's microphone is, in metres."""

import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from serjax.core.audio import SPEED_OF_SOUND
from serjax.core.errors import InputError, suggest

ArraySpec = str | os.PathLike[str] | ArrayLike
Positions = Float[np.ndarray, "mics 3"]


class Preset(NamedTuple):
    """An array, and where its microphones are among the tracks that the device records."""

    positions: Positions
    tracks: int
    first_microphone: int = 1


def _ring(radius: float, *degrees: float) -> Positions:
    angles = np.radians(degrees)
    return radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1).round(12)


_LINEAR15_CENTIMETRES = (-28, -21, -15, -10, -6, -3, -1, 0, 1, 3, 6, 10, 15, 21, 28)
PRESETS = {
    "linear15": Preset(np.array([(x / 100, 0, 0) for x in _LINEAR15_CENTIMETRES]), tracks=15),
    # USB Mic Array v2.0, 6-channel firmware: a processed track, the microphones, then playback.
    "respeaker4": Preset(_ring(0.032, 180, 270, 0, 90), tracks=6, first_microphone=2),
    # 4-Mic Array for Raspberry Pi: wider than the USB one, and numbered the other way round.
    "respeaker4-pi": Preset(_ring(0.0405, 180, 90, 0, 270), tracks=4),
    # XVF3800 USB 4-Mic Array, 6-channel firmware: two processed tracks, then a 66 mm square.
    "respeaker4-xvf3800": Preset(
        _ring(math.hypot(0.033, 0.033), 315, 45, 135, 225), tracks=6, first_microphone=3
    ),
    # 6-Mic Circular Array for Raspberry Pi: the microphones, then two tracks of playback.
    "respeaker6": Preset(_ring(0.0463, 120, 180, 240, 300, 0, 60), tracks=8),
}

# A direction means nothing to an array as large as the room, so the unit must be wrong.
_WIDEST_METRES = 3.0
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?"
_COMMENT = re.compile(r"#(?![a-z/0]+[!?]|n/a).*")  # a spreadsheet's #REF! is no comment


def load_array(spec: ArraySpec) -> Positions:
    """Positions from a preset's name, a file with `x y z` on each line, or the positions."""
    if isinstance(spec, str) and spec in PRESETS:
        return _checked(PRESETS[spec].positions, spec)
    if isinstance(spec, str | os.PathLike):
        return _checked(_read_rows(Path(spec)), os.fspath(spec))
    return _checked(spec, "array")


def microphone_tracks(spec: ArraySpec | None, tracks: int) -> tuple[int, ...] | None:
    """Which tracks, counted from 1, are microphones, if a preset's device records that many."""
    preset = PRESETS.get(spec) if isinstance(spec, str) else None
    if preset is None or preset.tracks != tracks:
        return None
    return tuple(range(preset.first_microphone, preset.first_microphone + len(preset.positions)))


def plane_wave_delays(positions: Any, azimuth: Any) -> Any:
    """(*azimuths, channel) for a far source level with the array, in degrees from +x toward +y.

    NumPy positions give a NumPy result, and JAX positions can be traced.
    """
    xp = positions.__array_namespace__()
    angle = xp.radians(xp.asarray(azimuth))[..., None]
    x, y, _ = (positions.mean(axis=0) - positions).T
    return (xp.cos(angle) * x + xp.sin(angle) * y) / SPEED_OF_SOUND


def _read_rows(path: Path) -> list[list[float]]:
    if not path.exists():
        raise InputError(f"{path}: no such array file or preset. {suggest(str(path), PRESETS)}")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as that") from error

    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), start=1):
        cells = _cells(line)
        are_numbers = [bool(re.fullmatch(_NUMBER, cell)) for cell in cells]
        # Words above the first position are a title or a header.
        if not cells or not (rows or are_numbers[0] or sum(are_numbers) >= 2):
            if sorted(cells) == ["x", "y", "z"] != cells:
                raise InputError(f"{path}, line {number}: the columns must be in the order x y z")
            continue
        if len(cells) != 3 or not all(are_numbers):
            raise InputError(
                f"{path}, line {number}: expected three numbers, x y z in metres, "
                f"but found '{line.strip()}'"
            )
        rows.append([float(cell.replace(",", ".")) for cell in cells])
    if not rows:
        raise InputError(f"{path}: has no lines with x y z")
    return rows


def _cells(line: str) -> list[str]:
    """A comma is a decimal mark if the line has three cells without splitting at commas."""
    content = _COMMENT.sub("", line.lower()).replace("\N{MINUS SIGN}", "-")
    cells = [cell.rstrip(",") for cell in re.findall(r"""[^\s;|"']+""", content)]
    cells = [cell for cell in cells if cell]
    return cells if len(cells) == 3 else re.findall(r"[^ ,]+", " ".join(cells))


def _checked(rows: ArrayLike, name: str) -> Positions:
    try:
        positions = np.array(rows, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: positions must be rows of three numbers, x y z") from error
    if positions.ndim != 2 or positions.shape[1] != 3:
        raise InputError(
            f"{name}: expected x y z for each microphone, shape (microphones, 3), "
            f"but the shape is {positions.shape}"
        )
    if len(positions) < 2:
        raise InputError(f"{name}: an array needs at least two microphones")
    if (unknown := np.flatnonzero(~np.isfinite(positions).all(axis=1))).size:
        raise InputError(f"{name}: the position of microphone {unknown[0] + 1} is NaN or infinite")

    distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
    if distances.max() > _WIDEST_METRES:
        raise InputError(
            f"{name}: the array is {distances.max():g} metres wide. Positions are in metres: "
            "divide centimetres by 100 and millimetres by 1000."
        )
    if (together := np.argwhere(np.triu(distances == 0, k=1))).size:
        first, second = together[0] + 1
        raise InputError(f"{name}: microphones {first} and {second} are at the same position")
    return positions
