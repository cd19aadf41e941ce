"""`serjax train`: every fold, the final fit, and the pooled results."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from serjax.core.errors import InputError
from serjax.experiments.config import BaseConfig, Config, EnhancementConfig, PretrainingConfig
from serjax.experiments.enhancement import EnhancementJob
from serjax.experiments.in_room import InRoomJob
from serjax.experiments.job import Job
from serjax.experiments.pretraining import PretrainingJob
from serjax.experiments.recognition import RecognitionJob
from serjax.runs.folder import BusyError, Run

_JOBS: dict[type, Callable[[Any, Run], Job]] = {
    Config: lambda config, run: (InRoomJob if config.hearing.fresh else RecognitionJob)(
        config, run
    ),
    EnhancementConfig: EnhancementJob,
    PretrainingConfig: PretrainingJob,
}


def train(config: BaseConfig, out: Path, fold: int | None = None) -> dict[str, Any]:
    """Trains what the run still lacks, or only `fold`. Returns the contents of metrics.json.

    The job that finishes the last fold also makes the final fit.
    """
    job = _JOBS[type(config)](config, Run(out))
    if fold is not None and not 1 <= fold <= len(job.folds):
        raise InputError(f"--fold {fold}: the folds of these records are 1 to {len(job.folds)}")
    chosen = job.folds if fold is None else [job.folds[fold - 1]]
    if config.train.final and fold is None:
        job.check(None)  # a run that cannot end should not begin
    job.start(chosen)
    for each in chosen:
        job.train_fold(each)
        metrics = job.pool()
    if config.train.final and not metrics["missing"]:
        # When two folds end together, one job makes the final fit and the other is done.
        with contextlib.suppress(*[BusyError] if fold else []):
            job.train_final()
    return metrics
