"""`serjax compare`: whether runs that were tested on the same examples really differ."""

import collections
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from serjax.core.errors import InputError, name_some
from serjax.core.files import read_json
from serjax.metrics.classification import accuracy_scores, paired_tests
from serjax.runs.layout import METRICS_FILE, PREDICTIONS_FILE

_COLUMNS = ("path", "speaker", "fold", "label", "predicted")


class Predictions(NamedTuple):
    run: Path
    examples: list[tuple[str, str, str]]  # sorted: each one's path, speaker and label
    predicted: list[str]
    mixtures: str | None  # a digest of how they were mixed


def read_predictions(run: Path) -> Predictions:
    path = run / PREDICTIONS_FILE
    if not path.is_file():
        cause = f"has no {PREDICTIONS_FILE}" if run.is_dir() else "no such folder"
        raise InputError(f"{run}: {cause}; name a recogniser's run, or one of its evaluations")
    with path.open(newline="", encoding="utf-8", errors="replace") as file:
        header, *rows = [row[: len(_COLUMNS)] for row in csv.reader(file)] or [[]]
    if tuple(header) != _COLUMNS or not rows or any(len(row) < len(_COLUMNS) for row in rows):
        raise InputError(f"{path}: is not as serjax wrote it; `serjax train` writes it again")
    mixtures = (
        read_json(run / METRICS_FILE).get("mixtures") if (run / METRICS_FILE).exists() else None
    )
    rows.sort(key=lambda row: (row[0], row[1], row[3]))  # stable, as spans of a file share a path
    return Predictions(run, [(x[0], x[1], x[3]) for x in rows], [x[4] for x in rows], mixtures)


def compare_pair(baseline: Predictions, other: Predictions) -> dict[str, Any]:
    """The other's scores, its gains, and the tests of whether it is the better."""
    if baseline.examples != other.examples:
        first, second = (collections.Counter(x.examples) for x in (baseline, other))
        odd = [path for path, *_ in (first - second) + (second - first)]
        raise InputError(
            f"{baseline.run} and {other.run} were tested on different examples "
            f"({first.total()} and {second.total()}). Only one has {name_some(odd, 2)}"
        )
    if len({baseline.mixtures, other.mixtures} - {None}) > 1:
        raise InputError(
            f"{baseline.run} and {other.run} were tested on different examples: the same clips, "
            "but mixed with other rooms, noise or settings"
        )
    _, speakers, labels = zip(*baseline.examples, strict=True)
    named = np.array([labels, baseline.predicted, other.predicted])
    truth, before, after = np.unique(named, return_inverse=True)[1].reshape(named.shape)
    scores = accuracy_scores(truth, after)
    del scores["weighted_f1"]
    return scores | paired_tests(truth, before, after, np.array(speakers))


def compare(runs: Sequence[Path]) -> list[dict[str, Any]]:
    """An entry for each run. Those after the first are tested against it."""
    if len(runs) < 2:
        raise InputError("name two runs or more: the baseline, then the others")
    first, *others = map(read_predictions, runs)
    own = compare_pair(first, first)
    sizes = {"examples": len(first.examples), "speakers": len({x[1] for x in first.examples})}
    entries = [{key: own[key] for key in ("wa", "ua", "macro_f1")}]
    entries += [compare_pair(first, other) for other in others]
    return [{"run": str(run), **sizes, **entry} for run, entry in zip(runs, entries, strict=True)]
