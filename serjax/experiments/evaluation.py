"""`serjax evaluate`: scores each speaker with a model of the run that never heard them."""

import collections
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.config import build
from serjax.core.errors import InputError, name_some
from serjax.experiments.config import Config
from serjax.experiments.heard import familiar_speakers, read_heard
from serjax.experiments.job import cache_folder
from serjax.experiments.results import Scored, write_results
from serjax.experiments.scoring import Scorer
from serjax.experiments.splits import Examples, Selection, merged_labels
from serjax.inference.loading import load_system
from serjax.parallel.devices import replicate
from serjax.preparation.cache import cached_inputs
from serjax.records.index import open_records
from serjax.runs.folder import Run
from serjax.runs.layout import EVALUATIONS, FINAL, fold_name


def evaluate(folder: Path, records_folder: Path | None = None) -> tuple[dict[str, Any], Path]:
    """The metrics on the run's own records or on others, and the folder that holds the results."""
    run = Run(folder)
    description = run.description()
    config = build(Config, description["config"], str(folder))
    records = open_records(records_folder or config.data.records)
    own = records.fingerprint == description["identity"]["the records' fingerprint"]
    if records_folder is None and not own:
        raise InputError(f"{records.folder}: has changed since {folder} was trained on it")

    names = merged_labels(records, config.data.merge or {})
    labels = description["labels"]
    shared = [label for label in labels if label in set(names)]
    if len(shared) < 2:
        raise InputError(f"{records.folder}: has fewer than two of the labels {name_some(labels)}")
    selection = Selection.of(records, shared, config.data.merge or {})

    folds = description["identity"]["folds"]
    tests = {fold_name(number): fold["test"] for number, fold in enumerate(folds, 1)}
    finished = [name for name in tests if run.finished(name)]
    if not finished:
        raise InputError(f"{folder}: no fold has finished training")
    if own:
        assigned = {name: selection.spoken_by(tests[name]) for name in finished}
    else:
        assigned = _assign(run, [FINAL] * run.finished(FINAL) + finished, selection)

    scorer, parts = None, []
    for name, examples in assigned.items():
        system = load_system(folder / name)
        scorer = scorer or Scorer(system.blueprint.module(), config.train.micro_batch_size)
        clips = cached_inputs(system, records, selection.examples, cache_folder(config, run))
        scores = scorer(replicate(system.trained), clips, examples)
        scores = np.maximum(scores[:, [labels.index(label) for label in shared]], 1e-30)
        parts.append(Scored(name.removeprefix("fold-"), examples, scores / scores.sum(1)[:, None]))

    out = folder / EVALUATIONS / f"{records.corpus}-{records.fingerprint[:8]}"
    metrics = write_results(
        out,
        selection,
        parts,
        missing=[name for name in tests if name not in finished] if own else [],
        left_out=dict(collections.Counter(name for name in names if name not in labels)),
        unused_labels=[label for label in labels if label not in shared],
    )
    return metrics, out


def _assign(run: Run, models: list[str], selection: Selection) -> dict[str, Examples]:
    """Gives each test speaker to the first model that has not heard them."""
    records, examples = selection.records, selection.examples
    if (records.splits[examples] == "test").any():
        examples = examples[records.splits[examples] == "test"]
    waiting, assigned = set(selection.speakers(examples)), {}
    for name in models:
        if new := waiting - familiar_speakers(read_heard(run.folder / name), records):
            assigned[name] = selection.spoken_by(sorted(new))
            waiting -= new
    if waiting:
        raise InputError(
            f"{records.folder}: every finished model of {run.folder} was trained on speakers "
            f"named {name_some(sorted(waiting))}, or on their clips, so none can be tested on them"
        )
    return assigned
