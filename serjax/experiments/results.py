"""Pools test scores into metrics.json, predictions.csv and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.files import write_json, write_text
from serjax.core.tables import csv_text
from serjax.experiments.report.recognition import render
from serjax.experiments.splits import Examples, Scored, Selection
from serjax.metrics.classification import accuracy_scores, calibration_error, confusion, intervals


def write_results(
    folder: Path,
    selection: Selection,
    parts: Sequence[Scored],
    missing: Sequence[str],
    **notes: Any,
) -> dict[str, Any]:
    metrics = _metrics(selection, parts) | {"missing": list(missing), **notes}
    write_text(folder / "predictions.csv", csv_text(_prediction_rows(selection, parts)))
    write_text(folder / "report.html", render(metrics, selection, parts))
    write_json(folder / "metrics.json", metrics)
    return metrics


def _metrics(selection: Selection, parts: Sequence[Scored]) -> dict[str, Any]:
    records = selection.records

    def summarise(examples: Examples, scores: np.ndarray) -> dict[str, Any]:
        truth, predicted = selection.targets[examples], scores.argmax(1)
        return accuracy_scores(truth, predicted) | {
            "intervals": intervals(truth, predicted, records.speakers[examples]),
            "calibration_error": round(calibration_error(truth, scores), 4),
            "examples": len(examples),
            "speakers": selection.speakers(examples),
        }

    def repeated_texts(part: Scored) -> int:
        others = np.setdiff1d(selection.examples, part.examples)
        texts = records.texts[part.examples]
        return int(np.sum(np.isin(texts, records.texts[others]) & (texts != "")))

    examples = np.concatenate([part.examples for part in parts])
    scores = np.concatenate([part.scores for part in parts])
    shared: set[str] = set()  # only a corpus's official split can have any
    for fold in filter(None, (part.split for part in parts)):
        shared |= {*selection.speakers(fold.test)} & {*selection.speakers(fold.heard)}
    counts = confusion(selection.targets[examples], scores.argmax(1), len(selection.labels))
    return summarise(examples, scores) | {
        "records": str(records.folder),
        "labels": list(selection.labels),
        "confusion": counts.tolist(),
        "shared_speakers": sorted(shared),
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
