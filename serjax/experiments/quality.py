"""SRMR, PESQ and STOI of the test mixtures as a recogniser hears them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import joblib
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.machine import usable_cores
from serjax.core.progress import progress_bar
from serjax.metrics.speech import speech_scores
from serjax.preparation.cache import Entry, open_or_fill
from serjax.records.clips import Clips
from serjax.records.pipeline import read_clip

MEASURES = ("srmr", "pesq_nb", "pesq_wb", "stoi")

_FEWEST_FOR_A_WORKER = 32


def quality(heard: Clips, targets: Clips) -> Float[np.ndarray, "clips measures"]:
    """NaN is a score that is not defined. They are kept beside the sounds, which systems share."""
    rows, home = np.flatnonzero(heard.lengths), heard.files[0].parent

    def scores() -> Iterator[Entry]:
        pairs = ((read_clip(heard, row), read_clip(targets, row)) for row in rows.tolist())
        tasks = (joblib.delayed(speech_scores)(*pair, SAMPLE_RATE, MEASURES) for pair in pairs)
        workers = max(1, min(usable_cores(), len(rows) // _FEWEST_FOR_A_WORKER))
        with progress_bar("Scoring speech", len(rows)) as advance:
            for place, found in enumerate(joblib.Parallel(workers, return_as="generator")(tasks)):
                yield place, np.array([found[name] for name in MEASURES], np.float32)
                advance(1)

    table = open_or_fill(home.with_name(f"quality-{home.name}"), rows, scores())
    return np.fromfile(table.files[0], np.float32).reshape(-1, len(MEASURES))


def mean_quality(files: Sequence[Path]) -> dict[str, float | None]:
    columns = np.concatenate([np.load(file) for file in files]).T
    defined = [column[np.isfinite(column)] for column in columns]
    return {x: float(y.mean()) if len(y) else None for x, y in zip(MEASURES, defined, strict=True)}
