"""Pools masked prediction's test scores into metrics.json and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from serjax.core.files import write_json, write_text
from serjax.experiments.report import sections
from serjax.experiments.report.page import page, section, table
from serjax.experiments.report.summary import score_rows
from serjax.experiments.splits import Scored, Selection
from serjax.runs.layout import METRICS_FILE

COLUMNS = ("frames", "loss", "unit_accuracy", "commonest_unit")  # sums over hidden frames

_NOTE = (
    "The share of hidden frames whose unit was named, beside what always naming the commonest "
    "training unit would get. Each fold has units of its own."
)


def means(sums: Float[np.ndarray, "examples columns"]) -> dict[str, float]:
    frames, *totals = sums.sum(axis=0).tolist()
    return {name: total / max(frames, 1) for name, total in zip(COLUMNS[1:], totals, strict=True)}


def write_pretraining_results(
    folder: Path, selection: Selection, parts: Sequence[Scored], missing: Sequence[str]
) -> dict[str, Any]:
    def summarise(some: Sequence[Scored]) -> dict[str, Any]:
        examples = np.concatenate([part.examples for part in some])
        counts = {"examples": len(examples), "speakers": selection.speakers(examples)}
        return means(np.concatenate([part.scores for part in some])) | counts

    metrics = summarise(parts) | {
        "records": str(selection.records.folder),
        "folds": [{"fold": part.fold} | summarise([part]) for part in parts],
        "missing": list(missing),
    }
    body = [
        *sections.opening(metrics),
        section("Scores", _NOTE, table(score_rows(metrics))),
        sections.learning(parts),
        sections.split(selection.records, parts, metrics),
    ]
    write_text(folder / "report.html", page("Masked prediction on held-out speakers", body))
    write_json(folder / METRICS_FILE, metrics)
    return metrics
