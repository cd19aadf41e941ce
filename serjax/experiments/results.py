"""Pools test scores into metrics.json, predictions.csv and report.html."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.files import write_json, write_text
from serjax.core.tables import csv_text, score_columns
from serjax.experiments.report.recognition import render
from serjax.experiments.splits import Examples, Scored, Selection
from serjax.metrics.classification import accuracy_scores, calibration_error, confusion, intervals
from serjax.models.emotion import AUDIO, TEXT
from serjax.runs.layout import METRICS_FILE, PREDICTIONS_FILE


def write_results(
    folder: Path,
    selection: Selection,
    parts: Sequence[Scored],
    missing: Sequence[str],
    modalities: Sequence[str] = (AUDIO,),
    **notes: Any,
) -> dict[str, Any]:
    """The scores' columns are a `Scorer`'s."""
    fused = [part._replace(scores=part.scores[:, : len(selection.labels)]) for part in parts]
    metrics = _metrics(selection, fused) | {"missing": list(missing), **notes}
    metrics |= _by_modality(selection, parts, modalities)
    rows = _prediction_rows(selection, parts, modalities)
    write_text(folder / PREDICTIONS_FILE, csv_text(rows))
    write_text(folder / "report.html", render(metrics, selection, fused))
    write_json(folder / METRICS_FILE, metrics)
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


def _by_modality(
    selection: Selection, parts: Sequence[Scored], modalities: Sequence[str]
) -> dict[str, Any]:
    """Where the words came from, and each modality's scores on the examples that have it."""
    records, examples = selection.records, np.concatenate([part.examples for part in parts])
    found: dict[str, Any] = {}
    if TEXT in modalities:
        kinds = np.where(records.transcribed[examples], "speech recognition", "the corpus")
        kinds[records.texts[examples] == ""] = "none"
        found["transcripts"] = dict(collections.Counter(kinds.tolist()))
    if len(modalities) > 1:
        found["modalities"], truth = {}, selection.targets[examples]
        scores = np.split(np.concatenate([part.scores for part in parts]), 1 + len(modalities), 1)
        for name, own in zip(modalities, scores[1:], strict=True):
            if (present := own.any(axis=1)).any():
                alone = accuracy_scores(truth[present], own[present].argmax(axis=1))
                found["modalities"][name] = alone | {"examples": int(present.sum())}
    return found


def _prediction_rows(
    selection: Selection, parts: Sequence[Scored], modalities: Sequence[str]
) -> list[list[object]]:
    records, labels = selection.records, selection.labels
    columns = score_columns(labels, modalities)
    rows: list[list[object]] = [["path", "speaker", "fold", "label", "predicted", *columns]]
    for part in parts:
        for example, scores in zip(part.examples, part.scores, strict=True):
            clip = [records.paths[example], records.speakers[example], part.fold]
            verdict = [labels[selection.targets[example]], labels[scores[: len(labels)].argmax()]]
            rows.append([*clip, *verdict, *(round(score, 6) for score in scores.tolist())])
    return rows
