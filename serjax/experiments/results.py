"""Pools test scores into metrics.json, predictions.csv and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from serjax.core.files import write_json, write_text
from serjax.core.tables import csv_text
from serjax.experiments.report import render_report
from serjax.experiments.splits import Examples, Selection
from serjax.metrics.classification import accuracy_scores, confusion


class Scored(NamedTuple):
    """The examples that one model was tested on."""

    fold: str
    examples: Examples
    scores: Float[np.ndarray, "examples labels"]


def write_results(
    folder: Path,
    selection: Selection,
    parts: Sequence[Scored],
    missing: Sequence[str],
    **notes: Any,
) -> dict[str, Any]:
    metrics = _metrics(selection, parts) | {"missing": list(missing), **notes}
    write_text(folder / "predictions.csv", csv_text(_prediction_rows(selection, parts)))
    write_text(folder / "report.html", render_report(metrics))
    write_json(folder / "metrics.json", metrics)
    return metrics


def _metrics(selection: Selection, parts: Sequence[Scored]) -> dict[str, Any]:
    records = selection.records

    def summarise(examples: Examples, scores: np.ndarray) -> dict[str, Any]:
        accuracy = accuracy_scores(selection.targets[examples], scores.argmax(1))
        return accuracy | {"examples": len(examples), "speakers": selection.speakers(examples)}

    def repeated_texts(part: Scored) -> int:
        others = np.setdiff1d(selection.examples, part.examples)
        texts = records.texts[part.examples]
        return int(np.sum(np.isin(texts, records.texts[others]) & (texts != "")))

    examples = np.concatenate([part.examples for part in parts])
    scores = np.concatenate([part.scores for part in parts])
    counts = confusion(selection.targets[examples], scores.argmax(1), len(selection.labels))
    return summarise(examples, scores) | {
        "records": str(records.folder),
        "labels": list(selection.labels),
        "confusion": counts.tolist(),
        "repeated_transcripts": sum(map(repeated_texts, parts)) / len(examples),
        "folds": [{"fold": part.fold} | summarise(part.examples, part.scores) for part in parts],
    }


def _prediction_rows(selection: Selection, parts: Sequence[Scored]) -> list[list[object]]:
    records, labels = selection.records, selection.labels
    rows: list[list[object]] = [["path", "speaker", "fold", "label", "predicted", *labels]]
    for part in parts:
        for example, scores in zip(part.examples, part.scores, strict=True):
            clip = [records.paths[example], records.speakers[example], part.fold]
            verdict = [labels[selection.targets[example]], labels[scores.argmax()]]
            rows.append([*clip, *verdict, *(round(score, 6) for score in scores.tolist())])
    return rows
