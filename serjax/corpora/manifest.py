"""Any corpus, described by a table with one row a clip."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from serjax.core.errors import InputError, name_some
from serjax.core.progress import notify
from serjax.corpora.fields import clean, parse_split, require_disjoint_splits
from serjax.corpora.listing import Clip, Listing, Skip
from serjax.corpora.tables import Row, read_table
from serjax.media.video import Footage

_REQUIRED = ("path", "label", "speaker")
_CONDITIONS = ("snr", "sir", "t60", "separation")
_OPTIONAL = ("text", "sex", "video", "start", "end", "split", "direction", *_CONDITIONS)
_SEXES = {"f": "female", "m": "male"}


def list_manifest(manifest: Path) -> Listing:
    """A row that lacks a required cell is skipped; a cell that cannot be understood is refused."""
    rows = read_table(manifest, _REQUIRED, _OPTIONAL)
    has_splits = any(row.get("split") for _, row in rows)
    listing = Listing()
    for line, row in rows:
        where = f"{manifest}, line {line}"
        row["path"] = row.get("path") or row.get("video", "")
        if missing := [name for name in _REQUIRED if not row.get(name)]:
            name = f"{where} ({row['path']})" if row["path"] else where
            listing.skips.append(Skip(name, f"has no {' or '.join(missing)}"))
            continue
        try:
            listing.takes.append([_parse(row, manifest.parent, has_splits)])
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
    require_disjoint_splits(listing, manifest)
    _point_out_lookalikes(listing, manifest)
    for name in _CONDITIONS:
        if odd := {
            row[name] for _, row in rows if row.get(name) and name not in dict(_conditions(row))
        }:
            notify(f"{manifest}: {name} has {name_some(sorted(odd))}, which count as empty cells.")
    return listing


def _parse(row: Row, folder: Path, has_splits: bool) -> Clip:
    sex = row.get("sex", "").lower()
    start, end = (_number(row, name, "seconds") for name in ("start", "end"))
    return Clip(
        path=_locate(row["path"], folder),
        speaker=clean(row["speaker"]),
        label=clean(row["label"]),
        text=clean(row.get("text", "")),
        sex=_SEXES.get(sex, sex),
        split=parse_split(row.get("split", "")) if has_splits else "",
        direction=_number(row, "direction", "degrees"),
        start=start,
        end=end,
        conditions=dict(_conditions(row)),
        video=Footage(_locate(row["video"], folder), start, end) if row.get("video") else None,
    )


def _conditions(row: Row) -> Iterator[tuple[str, float]]:
    """Only reports read them, so a cell such as `clean` counts as empty."""
    for name in _CONDITIONS:
        with contextlib.suppress(InputError):
            if (number := _number(row, name, "")) is not None:
                yield name, number


def _locate(cell: str, folder: Path) -> Path:
    path = Path(cell.replace("\\", "/"))
    path = path.expanduser() if cell.startswith("~/") else folder / path
    return path.parent.resolve() / path.name if ".." in path.parts else path


def _number(row: Row, column: str, unit: str) -> float | None:
    if not (cell := row.get(column)):
        return None
    try:
        # Nobody groups thousands in these columns, so a comma is a decimal mark.
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{column} is '{cell}'; expected a number of {unit}, or an empty cell")
    return number


def _point_out_lookalikes(listing: Listing, manifest: Path) -> None:
    """Names are taken as written, but 'Sad' beside 'sad', or '01' beside '1', is often a slip."""
    for column in ("speaker", "label"):
        spellings = defaultdict(set)
        for (clip,) in listing.takes:
            name = getattr(clip, column)
            spellings[name.casefold().lstrip("0")].add(name)
        for names in spellings.values():
            if len(names) > 1:
                quoted = " and ".join(map(repr, sorted(names)))
                notify(f"{manifest}: {quoted} count as different {column}s.")
