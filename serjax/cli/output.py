"""Results on standard output."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from serjax.core.errors import InputError
from serjax.core.tables import aligned_text, csv_text
from serjax.experiments.report.summary import remarks, score_rows

if TYPE_CHECKING:
    from serjax.inference.recognizer import Prediction


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_metrics(metrics: dict[str, Any], folder: Path) -> None:
    print(aligned_text(score_rows(metrics)), *remarks(metrics), sep="\n")
    print(f"Report: {folder / 'report.html'}")


def print_predictions(
    names: Sequence[str],
    results: Sequence["Prediction | InputError"],
    labels: Sequence[str],
    format: Format,
) -> None:
    entries = [{"path": name} | _entry(each) for name, each in zip(names, results, strict=True)]
    if format == Format.JSON:
        print(json.dumps(entries, indent=1))
    elif format == Format.CSV:
        rows = [[*_cells(entry, labels, 6), entry.get("error", "")] for entry in entries]
        print(csv_text([["path", "label", *labels, "error"], *rows]), end="")
    else:
        rows = [_cells({"label": "(error)"} | entry, labels, 2) for entry in entries]
        print(aligned_text([["path", "label", *labels], *rows]))


def _entry(result: "Prediction | InputError") -> dict[str, Any]:
    if isinstance(result, InputError):
        return {"error": str(result)}
    return {"label": result.label, "probabilities": result.probabilities}


def _cells(entry: dict[str, Any], labels: Sequence[str], digits: int) -> list[str]:
    scores = entry.get("probabilities")
    numbers = [f"{scores[label]:.{digits}f}" if scores else "" for label in labels]
    return [entry["path"], entry.get("label", ""), *numbers]
