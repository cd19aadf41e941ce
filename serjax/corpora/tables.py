"""Rows of text from CSV, TSV and JSON Lines, as spreadsheets and scripts save them."""

import csv
import io
import json
from collections.abc import Collection, Iterator
from pathlib import Path

from serjax.core.errors import InputError, name_some
from serjax.core.tables import unguarded
from serjax.corpora.fields import clean

Row = dict[str, str]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 20


def read_table(
    path: Path, required: Collection[str], optional: Collection[str]
) -> list[tuple[int, Row]]:
    """Each row that is not blank, with its line number. Column names are in lower case."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from error
    is_json = text.lstrip().startswith(("{", "[{", "[\n"))
    parse = _json_rows if is_json else _separated_rows
    rows = []
    for line, cells in parse(path, text, required):
        wanted = [(name, cell.strip()) for name, cell in cells if name in {*required, *optional}]
        row = dict(wanted)
        if len(row) < len(wanted):
            names = name_some((name for name, _ in wanted), most=len(wanted))
            raise InputError(f"{path}: a column appears twice among {names}")
        if any(row.values()):
            rows.append((line, row))
    return rows


Cells = Iterator[tuple[int, list[tuple[str, str]]]]


def _separated_rows(path: Path, text: str, required: Collection[str]) -> Cells:
    lines = io.StringIO(text).readlines()
    titles, separator, header = _find_header(path, lines, required)
    reader = csv.reader(
        lines[titles + 1 :], delimiter=separator, skipinitialspace=True, strict=True
    )
    line = titles + 2
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: has {len(cells)} cells under {len(header)} columns; "
                    f"put quotation marks round cells that hold {separator!r}"
                )
            if _column_names(cells) != header:  # joined files repeat it
                yield line, list(zip(header, map(unguarded, cells), strict=False))
            line = titles + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quotation mark is out of place ({error}); quote the whole "
            "cell, and double the marks inside it"
        ) from error


def _find_header(
    path: Path, lines: list[str], required: Collection[str]
) -> tuple[int, str, list[str]]:
    """The line and separator that give the most required columns, so titles may come first."""
    candidates = [
        (number, separator, _column_names(line.split(separator)))
        for number, line in enumerate(lines[:_HEADER_WITHIN_LINES])
        for separator in _SEPARATORS
    ]
    if not candidates:
        raise InputError(f"{path}: the file is empty")
    best = max(candidates, key=lambda found: (len({*required} & {*found[2]}), len(found[2])))
    _require_columns(str(path), best[2], required)
    return best


def _json_rows(path: Path, text: str, required: Collection[str]) -> Cells:
    seen: dict[str, None] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            # Numbers stay as they were written, like the cells of a CSV file.
            entry = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except ValueError:
            entry = None
        if not isinstance(entry, dict):
            raise InputError(f"{path}, line {number}: expected one JSON object on each line")
        names = _column_names(entry)
        seen |= dict.fromkeys(names)
        cells = ("" if value is None else str(value) for value in entry.values())
        yield number, list(zip(names, cells, strict=True))
    _require_columns(str(path), seen, required)


def _column_names(cells: Collection[str]) -> list[str]:
    return [clean(cell).strip('"\ufeff ').lower() for cell in cells]


def _require_columns(where: str, found: Collection[str], required: Collection[str]) -> None:
    if missing := [name for name in required if name not in found]:
        raise InputError(
            f"{where}: has no column named {' or '.join(missing)} (found: {name_some(found)})"
        )
