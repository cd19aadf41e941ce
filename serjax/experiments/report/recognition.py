"""A recogniser's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from serjax.experiments.report import sections
from serjax.experiments.report.charts import Line, chart, swatch
from serjax.experiments.report.page import Cell, Html, page, section, side_by_side, table, tag
from serjax.experiments.report.summary import score_rows
from serjax.experiments.splits import Scored, Selection
from serjax.metrics.classification import Labels, accuracy_scores, reliability

Probabilities = Float[np.ndarray, "examples labels"]

_INTERVALS = (
    "In brackets are 95% intervals from resampling the test speakers. They are too narrow where "
    "speakers are few, and leave out the effect of the seed."
)


def render(metrics: dict[str, Any], selection: Selection, parts: Sequence[Scored]) -> str:
    records, examples = selection.records, np.concatenate([part.examples for part in parts])
    truth, scores = selection.targets[examples], np.concatenate([part.scores for part in parts])

    def accuracies(members: np.ndarray) -> list[str]:
        found = accuracy_scores(truth[members], scores[members].argmax(axis=1))
        return [f"{found[name]:.3f}" for name in ("wa", "ua", "macro_f1")]

    columns = ("WA", "UA", "Macro F1"), accuracies
    body = [
        *sections.opening(metrics),
        section("Scores", _INTERVALS, table(score_rows(metrics, _with_interval))),
        _confusion(metrics),
        _roc(selection.labels, truth, scores),
        _calibration(truth, scores, metrics["calibration_error"]),
        sections.learning(parts),
        sections.by_person(records, examples, columns),
        sections.by_condition({k: v[examples] for k, v in records.conditions.items()}, columns),
        sections.split(records, parts, metrics),
    ]
    return page("Emotion recognition on held-out speakers", body)


def _with_interval(entry: dict[str, Any], key: str) -> Html:
    ends = entry["intervals"].get(key)
    interval = [tag("small", f" [{ends[0]:.3f}, {ends[1]:.3f}]")] if ends else []
    return tag("span", f"{entry[key]:.3f}", *interval)


def _confusion(metrics: dict[str, Any]) -> Html:
    def shaded(count: int, total: int) -> Cell:
        shade = f"background: rgb(70 140 210 / {0.7 * count / max(total, 1):.2f})"
        return Cell(tag("td", count, style=shade))

    rows = [
        [label, *(shaded(x, sum(row)) for x in row), f"{row[i] / sum(row):.3f}" if any(row) else ""]
        for i, (label, row) in enumerate(zip(metrics["labels"], metrics["confusion"], strict=True))
    ]
    header = ["", *metrics["labels"], "Recall"]
    return section(
        "Confusion", "A row is a true label, a column a predicted one.", table([header, *rows])
    )


def _roc(labels: Sequence[str], truth: Labels, scores: Probabilities) -> Html:
    from sklearn.metrics import auc, roc_curve

    lines, rows = [], []
    for index, label in enumerate(labels):
        if 0 < np.mean(truth == index) < 1:
            false, true, _ = roc_curve(truth == index, scores[:, index])
            lines.append(Line(false, true, index))
            rows.append([swatch(index, label), f"{auc(false, true):.3f}"])
    picture = chart(lines, "False positive rate", "True positive rate", unit_square=True)
    key = table([["Label", "AUC"], *rows])
    return section("ROC", "Each label against the rest.", side_by_side(picture, key))


def _calibration(truth: Labels, scores: Probabilities, error: float) -> Html:
    counts, confidence, accuracy = reliability(truth, scores)
    picture = chart(
        [Line(confidence, accuracy, 0, "o-")], "Confidence", "Accuracy", unit_square=True
    )
    rows = [
        [f"{c:.2f}", f"{a:.2f}", n] for n, c, a in zip(counts, confidence, accuracy, strict=True)
    ]
    note = f"The expected calibration error is {error:.3f}, over ten equal bands of confidence."
    key = table([["Confidence", "Accuracy", "Examples"], *rows])
    return section("Calibration", note, side_by_side(picture, key))
