"""`serjax score`, and its results on standard output."""

import json
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from serjax.cli.options import exit_on_errors
from serjax.cli.output import Format
from serjax.core.errors import InputError
from serjax.core.tables import aligned_text, csv_text

if TYPE_CHECKING:
    from serjax.metrics.speech import Scores

Entry = dict[str, Any]


def score(
    estimate: Annotated[Path, Argument(help="A sound file, or a folder of them.")],
    reference: Annotated[
        Path | None,
        Option(help="The clean speech: a file, or a folder with the same names. Else only SRMR."),
    ] = None,
    format: Annotated[Format, Option(help="How to print the results.")] = Format.TABLE,
) -> None:
    """Measure speech quality: SI-SNR, STOI, PESQ and SRMR, on each file's first channel."""
    from serjax.inference.file_pairs import pair_files
    from serjax.inference.scored_files import score_files
    from serjax.metrics.speech import ALL

    pairs = pair_files(estimate, reference)
    results = score_files(pairs)
    entries = [
        {"path": str(pair.estimate)} | _entry(result)
        for pair, result in zip(pairs, results, strict=True)
    ]
    names = ["srmr"] if reference is None else list(ALL)
    if format == Format.JSON:
        print(json.dumps(entries, indent=1))
    elif format == Format.CSV:
        print(_csv(entries, names), end="")
    else:
        print(_table(entries, names))
    exit_on_errors(results)


def _entry(result: "Scores | InputError") -> Entry:
    if isinstance(result, InputError):
        return {"error": str(result)}
    return {**result.values, **({"note": result.note} if result.note else {})}


def _csv(entries: list[Entry], names: list[str]) -> str:
    """Scores stay numbers, since text that starts with a minus would get a quote."""
    columns = ["path", *names, "note", "error"]
    rows = [[entry.get(column) for column in columns] for entry in entries]
    rounded = [[round(c, 6) if isinstance(c, float) else c for c in row] for row in rows]
    return csv_text([columns, *rounded])


def _table(entries: list[Entry], names: list[str]) -> str:
    rows = [
        [
            entry["path"],
            *("" if entry.get(name) is None else f"{entry[name]:.3f}" for name in names),
            "(error)" if "error" in entry else entry.get("note", ""),
        ]
        for entry in [*entries, _mean(entries, names)]
    ]
    return aligned_text([["path", *names, "note"], *rows])


def _mean(entries: list[Entry], names: list[str]) -> Entry:
    mean: Entry = {"path": "mean"}
    partial: dict[int, list[str]] = {}
    for name in names:
        if values := [entry[name] for entry in entries if entry.get(name) is not None]:
            mean[name] = statistics.fmean(values)
            if len(values) < len(entries):
                partial.setdefault(len(values), []).append(name)
    notes = (f"{', '.join(each)}: {n} of {len(entries)} files" for n, each in partial.items())
    return mean | {"note": "; ".join(notes)}
