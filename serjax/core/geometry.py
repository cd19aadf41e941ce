"""Microphone arrays: where each channel's microphone is, in metres."""

import os
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from serjax.core.errors import InputError, suggest

ArraySpec = str | os.PathLike[str] | ArrayLike
Positions = Float[np.ndarray, "mics 3"]

_LINEAR15_CENTIMETRES = (-28, -21, -15, -10, -6, -3, -1, 0, 1, 3, 6, 10, 15, 21, 28)
PRESETS = {"linear15": [(x / 100, 0.0, 0.0) for x in _LINEAR15_CENTIMETRES]}

# A direction means nothing to an array as large as the room, so the unit must be wrong.
_WIDEST_METRES = 3.0
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?"
_COMMENT = re.compile(r"#(?![a-z/0]+[!?]|n/a).*")  # a spreadsheet's #REF! is no comment


def load_array(spec: ArraySpec) -> Positions:
    """Positions from a preset's name, a file with `x y z` on each line, or the positions."""
    if isinstance(spec, str) and spec in PRESETS:
        return _checked(PRESETS[spec], spec)
    if isinstance(spec, str | os.PathLike):
        return _checked(_read_rows(Path(spec)), os.fspath(spec))
    return _checked(spec, "array")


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
