"""The parts of a report that every task has."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from serjax.experiments.report.charts import Line, chart, swatch
from serjax.experiments.report.page import Html, section, side_by_side, table, tag
from serjax.experiments.report.summary import remarks
from serjax.experiments.splits import Scored
from serjax.records.index import Records

Members = np.ndarray  # a mask over the tested examples
# The names of the scores, and the function that gives them for some of the examples.
Columns = tuple[Sequence[str], Callable[[Members], Sequence[object]]]

_CONDITIONS = {
    "snr": ("SNR, dB", (5, 10, 15)),
    "sir": ("SIR, dB", (-3, 0, 3)),
    "t60": ("T60, s", (0.3, 0.5, 0.7)),
    "separation": ("Angle between talkers", (15, 45, 90)),
}
_MOST_SPEAKERS_OPEN = 30


def opening(metrics: dict[str, Any]) -> list[Html]:
    return [tag("p", line) for line in [f"Records: {metrics['records']}", *remarks(metrics)]]


def by_person(records: Records, examples: np.ndarray, columns: Columns) -> Html:
    sexes, speakers = (
        _grouped(title, {x: values == x for x in np.unique(values) if x}, columns)
        for title, values in (
            ("Sex", records.sexes[examples]),
            ("Speaker", records.speakers[examples]),
        )
    )
    if len(set(records.speakers[examples])) > _MOST_SPEAKERS_OPEN:
        speakers = tag("details", tag("summary", "Each speaker"), speakers)
    return section("By speaker and sex", "", side_by_side(speakers, sexes))


def by_condition(conditions: Mapping[str, Float[np.ndarray, " tested"]], columns: Columns) -> Html:
    tables = []
    for key, (title, edges) in _CONDITIONS.items():
        if key in conditions and np.isfinite(values := conditions[key]).any():
            between = (f"{low} to {high}" for low, high in itertools.pairwise(edges))
            names = [f"under {edges[0]}", *between, f"{edges[-1]} and over"]
            places = np.where(np.isfinite(values), np.digitize(values, edges), -1)
            tables.append(_grouped(title, {x: places == i for i, x in enumerate(names)}, columns))
    return section("By mixture", "", side_by_side(*tables)) if tables else Html()


def learning(parts: Sequence[Scored]) -> Html:
    lines = [line for colour, part in enumerate(parts) for line in _curves(part.training, colour)]
    if not lines:
        return Html()
    key = table([["Fold"], *([swatch(i, part.fold)] for i, part in enumerate(parts))])
    note = "Lines are the training loss. Dots are the loss on validation speakers."
    return section("Learning", note, side_by_side(chart(lines, "Step", "Loss"), key))


def split(records: Records, parts: Sequence[Scored], metrics: dict[str, Any]) -> Html:
    def names(examples: np.ndarray) -> str:
        return ", ".join(np.unique(records.speakers[examples]))

    rows = [["Fold", "Test speakers", "Validation speakers"]]
    rows += [
        [x.fold, names(x.examples), names(x.split.validation) if x.split else ""] for x in parts
    ]
    checks: list[list[object]] = [["Check", "Found"]]
    if folds := [part.split for part in parts if part.split]:
        for name, column in (("speaker", records.speakers), ("audio", records.digests)):
            shared = (np.isin(column[x.test], column[x.heard]).sum() for x in folds)
            checks.append(
                [f"Test clips whose {name} is also in training or validation", sum(shared)]
            )
    if "repeated_transcripts" in metrics:
        share = f"{metrics['repeated_transcripts']:.0%}"
        checks.append(["Test clips whose transcript also occurs outside their fold", share])
    tables = [table(each, words=True) for each in (rows, checks) if len(each) > 1]
    return section("Split", "", *tables)


def _grouped(title: str, groups: Mapping[str, Members], columns: Columns) -> Html:
    names, scores = columns
    rows = [[name, x.sum(), *scores(x)] for name, x in groups.items() if x.any()]
    return table([[title, "Examples", *names], *rows]) if rows else Html()


def _curves(training: Mapping[str, Any], colour: int) -> Iterator[Line]:
    history = training.get("history", [])
    fine = training.get("losses", [])  # a fit that began before they were kept lacks the first
    first = fine[0][0] if fine else np.inf
    coarse = [(x["step"], x["train/loss"]) for x in history if x["step"] < first]
    checked = [(x["step"], x["validation/loss"]) for x in history if "validation/loss" in x]
    for points, style in ((coarse + fine, "-"), (checked, "o")):
        if points:
            steps, losses = zip(*points, strict=True)
            yield Line(steps, losses, colour, style)
