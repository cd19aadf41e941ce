"""Tables in which users' text stays text: CSV for spreadsheets, and columns for terminals."""

import csv
import io
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    return "".join(map(_csv_line, rows))


def unguarded(cell: str) -> str:
    """The text that `csv_text` was given."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def aligned_text(rows: Iterable[Sequence[str]]) -> str:
    """Control characters are spelt out, since a terminal would obey them."""
    cells = [[cell if cell.isprintable() else repr(cell)[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _csv_line(row: Sequence[object]) -> str:
    # The writer quotes only the line ends that it is set to write, and by default that is both.
    text = io.StringIO()
    csv.writer(text).writerow(map(_inert, row))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def score_columns(labels: Sequence[str], modalities: Sequence[str]) -> list[str]:
    """The labels and, if there are several modalities, each one's own: `text:angry`."""
    several = modalities if len(modalities) > 1 else ()
    return [*labels, *(f"{name}:{label}" for name in several for label in labels)]
