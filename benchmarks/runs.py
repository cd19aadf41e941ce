"""A finished run's config, examples and folds, for the benchmarks that judge its models."""

from pathlib import Path

from serjax.core.config import build
from serjax.experiments.config import Config
from serjax.experiments.splits import Fold, Selection, make_folds, select
from serjax.records.index import open_records
from serjax.runs.folder import Run


def open_run(folder: Path) -> tuple[Config, Selection, list[Fold]]:
    config = build(Config, Run(folder).description()["config"], str(folder))
    selection = select(open_records(config.data.records), config.data)
    return config, selection, make_folds(selection, config.data)
