"""An enhancer's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from serjax.experiments.report import sections
from serjax.experiments.report.page import page, section, table
from serjax.experiments.report.summary import score_rows
from serjax.experiments.splits import Scored
from serjax.records.index import Records


def render(
    metrics: dict[str, Any], records: Records, parts: Sequence[Scored], values: Mapping[str, Any]
) -> str:
    """`values` has each column of the parts' scores by name."""
    gains = [values[name] - values[f"mixture_{name}"] for name in ("si_snr", "stoi")]
    scored = np.isfinite(gains).all(axis=0)

    def mean_gains(members: np.ndarray) -> list[str]:
        kept = members & scored
        return [f"{gain[kept].mean():+.3f}" if kept.any() else "" for gain in gains]

    columns = ("SI-SNR gain", "STOI gain"), mean_gains
    note = "Against the talker's direct path. The mixture's scores are its first microphone's."
    body = [
        *sections.opening(metrics),
        section("Scores", note, table(score_rows(metrics))),
        sections.by_condition(values, columns),
        sections.learning(parts),
        sections.by_person(records, np.concatenate([part.examples for part in parts]), columns),
        sections.split(records, parts, metrics),
    ]
    return page("Enhancement on held-out speakers", body)
