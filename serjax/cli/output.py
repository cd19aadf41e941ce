"""Results on standard output."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from serjax.core.errors import InputError
from serjax.core.tables import aligned_text, csv_text, score_columns
from serjax.experiments.report.summary import remarks, score_rows

if TYPE_CHECKING:
    from serjax.inference.recognizer import Prediction, Recognizer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_metrics(metrics: dict[str, Any], folder: Path) -> None:
    print(aligned_text(score_rows(metrics)), *remarks(metrics), sep="\n")
    print(f"Report: {folder / 'report.html'}")


def print_predictions(
    rows: Sequence[tuple[str, "Prediction | InputError"]],
    recognizer: "Recognizer",
    format: Format,
    timed: bool,
) -> None:
    entries: list[dict[str, Any]] = [{"path": name} | entry_of(result) for name, result in rows]
    labels, keys = recognizer.labels, ["path", *["start", "end"] * timed, "label"]
    several = recognizer.modalities if len(recognizer.modalities) > 1 else ()
    words = ["text", "transcribed"] * ("text" in recognizer.modalities)

    def cells(entry: dict[str, Any], names: Sequence[str]) -> list[str]:
        return [str(entry.get(name, "")) for name in names]

    def numbers(entry: dict[str, Any], source: str | None, digits: int) -> list[str]:
        scores = entry.get("modalities", {}).get(source) if source else entry.get("probabilities")
        return [f"{scores[label]:.{digits}f}" if scores else "" for label in labels]

    if format == Format.JSON:
        print(json.dumps(entries, indent=1))
    elif format == Format.CSV:
        lines = [[*keys, *score_columns(labels, several), *words, "error"]]
        for entry in entries:
            scores = [x for source in (None, *several) for x in numbers(entry, source, 6)]
            lines.append([*cells(entry, keys), *scores, *cells(entry, [*words, "error"])])
        print(csv_text(lines), end="")
    else:
        lines = [[*keys, *labels, *words[:1]]]
        for entry in entries:
            first = cells({"label": "(error)"} | entry, keys)
            lines.append([*first, *numbers(entry, None, 2), *cells(entry, words[:1])])
            lacking = recognizer.modalities if entry.get("modalities") == {} else ()
            for name in (several or lacking) if entry.get("probabilities") else ():
                alone = entry["modalities"].get(name, {})
                own = {
                    "path": f"  {name} alone",
                    "label": max(alone, key=alone.get, default="(missing)"),
                }
                lines.append([*cells(own, keys), *numbers(entry, name, 2), *cells({}, words[:1])])
        print(aligned_text(lines))


def entry_of(result: "Prediction | InputError", live: bool = False) -> dict[str, Any]:
    if isinstance(result, InputError):
        return {"error": str(result)}
    keys = ["start", "end", *["direction"] * live, "label", "probabilities"]
    keys += ["modalities", "missing"] * bool(result.modalities or result.missing)
    keys += ["text", "transcribed"] * (result.text is not None)
    return {key: getattr(result, key) for key in keys if hasattr(result, key)}
