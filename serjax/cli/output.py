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
    rows: Sequence[tuple[str, "Prediction | InputError"]],
    labels: Sequence[str],
    format: Format,
    timed: bool,
) -> None:
    entries = [{"path": name} | entry_of(result) for name, result in rows]
    keys = ["path", *["start", "end"] * timed, "label"]

    def cells(entry: dict[str, Any], digits: int) -> list[str]:
        scores = entry.get("probabilities")
        numbers = [f"{scores[label]:.{digits}f}" if scores else "" for label in labels]
        return [*(str(entry.get(key, "")) for key in keys), *numbers]

    if format == Format.JSON:
        print(json.dumps(entries, indent=1))
    elif format == Format.CSV:
        lines = [[*cells(entry, 6), entry.get("error", "")] for entry in entries]
        print(csv_text([[*keys, *labels, "error"], *lines]), end="")
    else:
        lines = [cells({"label": "(error)"} | entry, 2) for entry in entries]
        print(aligned_text([[*keys, *labels], *lines]))


def entry_of(result: "Prediction | InputError", live: bool = False) -> dict[str, Any]:
    if isinstance(result, InputError):
        return {"error": str(result)}
    keys = ["start", "end", *["direction"] * live, "label", "probabilities"]
    return {key: getattr(result, key) for key in keys if hasattr(result, key)}
