"""Pools an enhancer's test scores into metrics.json, scores.csv and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.files import write_json, write_text
from serjax.core.tables import csv_text
from serjax.experiments.report.enhancement import render
from serjax.experiments.splits import Examples, Scored, Selection
from serjax.runs.layout import METRICS_FILE

MEASURES = ("si_snr", "stoi")
_SCORES = (*MEASURES, *(f"mixture_{name}" for name in MEASURES))
COLUMNS = (*_SCORES, "snr", "sir", "t60", "separation")


def write_enhancement_results(
    folder: Path, selection: Selection, parts: Sequence[Scored], missing: Sequence[str]
) -> dict[str, Any]:
    records = selection.records

    def summarise(examples: Examples, scores: np.ndarray) -> dict[str, Any]:
        """Over the mixtures that have every score, so that the columns can be compared."""
        whole = scores[np.isfinite(scores[:, : len(_SCORES)]).all(axis=1)]
        means = {
            name: float(whole[:, i].mean()) if len(whole) else None
            for i, name in enumerate(_SCORES)
        }
        counts = {"examples": len(examples), "unscored": len(examples) - len(whole)}
        return means | counts | {"speakers": selection.speakers(examples)}

    examples = np.concatenate([part.examples for part in parts])
    table = np.concatenate([part.scores for part in parts])
    metrics = summarise(examples, table) | {
        "records": str(records.folder),
        "folds": [{"fold": part.fold} | summarise(part.examples, part.scores) for part in parts],
        "missing": list(missing),
    }
    rows: list[list[object]] = [["path", "speaker", "fold", *COLUMNS]]
    for part in parts:
        for example, scores in zip(part.examples, part.scores.tolist(), strict=True):
            numbers = [round(x, 4) if np.isfinite(x) else "" for x in scores]
            rows.append([records.paths[example], records.speakers[example], part.fold, *numbers])
    values = dict(zip(COLUMNS, table.T, strict=True))
    write_text(folder / "scores.csv", csv_text(rows))
    write_text(folder / "report.html", render(metrics, records, parts, values))
    write_json(folder / METRICS_FILE, metrics)
    return metrics
