"""`serjax evaluate`: scores each speaker with a model of the run that never heard them."""

import collections
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from serjax.core.config import build
from serjax.core.errors import InputError, name_some
from serjax.experiments.config import Config, EnhancementConfig, PretrainingConfig, config_kind
from serjax.experiments.enhancement import enhancer_task
from serjax.experiments.enhancement_results import write_enhancement_results
from serjax.experiments.enhancement_scoring import MixtureScorer
from serjax.experiments.front_ends import FrontEnds
from serjax.experiments.heard import familiar_speakers, read_heard
from serjax.experiments.hearing import Hearing
from serjax.experiments.inputs import Inputs
from serjax.experiments.job import cache_folder
from serjax.experiments.results import write_results
from serjax.experiments.scoring import Scorer
from serjax.experiments.splits import (
    Examples,
    Fold,
    Scored,
    Selection,
    make_folds,
    merged_labels,
    select_all,
)
from serjax.experiments.stages import Stages, enhancer_stages
from serjax.inference.loading import load_enhancer, load_system
from serjax.models.emotion import TEXT
from serjax.parallel.devices import replicate
from serjax.records.index import Records, open_records
from serjax.runs.folder import Run
from serjax.runs.layout import EVALUATIONS, FINAL, fold_name


class Test(NamedTuple):
    model: str  # its folder in the run
    examples: Examples
    split: Fold | None = None  # on the run's own records

    @property
    def number(self) -> int | None:
        return None if self.model == FINAL else int(self.model.removeprefix("fold-"))

    def scored(self, scores: np.ndarray) -> Scored:
        return Scored(self.model.removeprefix("fold-"), self.examples, scores, self.split)


Assigned = list[Test]


def evaluate(folder: Path, records_folder: Path | None = None) -> tuple[dict[str, Any], Path]:
    """The metrics on the run's own records or on others, and the folder that holds the results."""
    run = Run(folder)
    description = run.description()
    config = build(config_kind(description["config"]), description["config"], str(folder))
    if isinstance(config, PretrainingConfig):
        raise InputError(f"{folder}: is an adapted encoder; its scores are in its metrics.json")
    records = open_records(records_folder or config.data.records)
    own = records.fingerprint == description["identity"]["the records' fingerprint"]
    if records_folder is None and not own:
        raise InputError(f"{records.folder}: has changed since {folder} was trained on it")

    folds = description["identity"]["folds"]
    tests = [fold_name(number + 1) for number in range(len(folds))]
    finished = [name for name in tests if run.finished(name)]
    if not finished:
        raise InputError(f"{folder}: no fold has finished training")

    def assign(selection: Selection, preferred: list[str]) -> Assigned:
        if own:
            splits = dict(zip(tests, make_folds(selection, config.data), strict=True))
            return [Test(name, splits[name].test, splits[name]) for name in finished]
        return _assign(run, [*filter(run.finished, preferred), *finished], selection)

    out = folder / EVALUATIONS / f"{records.corpus}-{records.fingerprint[:8]}"
    missing = [name for name in tests if name not in finished] if own else []
    # The final fit has heard all the noise, so only folds are tested on mixtures.
    if isinstance(config, Config):
        records = records.repeated(config.mixtures * (records.channels == 1))
        selection = _with_shared_labels(records, description["labels"], config)
        assigned = assign(selection, [] if config.mixtures else [FINAL])
        return _recognise(run, config, selection, assigned, out, missing), out
    selection = select_all(records)
    parts = list(_enhance(run, config, records, assign(selection, []), len(folds)))
    return write_enhancement_results(out, selection, parts, missing), out


def _with_shared_labels(records: Records, labels: list[str], config: Config) -> Selection:
    names = set(merged_labels(records, config.data.merge or {}))
    if len(shared := [label for label in labels if label in names]) < 2:
        raise InputError(f"{records.folder}: has fewer than two of the labels {name_some(labels)}")
    selection = Selection.of(records, shared, config.data.merge or {})
    if config.modalities == (TEXT,):
        selection.require_text()
    return selection.usable_by(config.modalities)


def _recognise(
    run: Run,
    config: Config,
    selection: Selection,
    assigned: Assigned,
    out: Path,
    missing: list[str],
) -> dict[str, Any]:
    records, labels, scorer, parts = selection.records, run.description()["labels"], None, []
    cache, front_ends = cache_folder(config, run), FrontEnds(config, selection, run)
    hearing = Hearing.of(
        config, records, cache, len(run.description()["identity"]["folds"]), as_recorded=True
    )
    if hearing.stages:
        _require_unchanged(run, hearing.stages)
    for test in assigned:
        system = load_system(run.folder / test.model)
        scorer = scorer or Scorer(system.blueprint.module(), config.train.micro_batch_size)
        front_end = front_ends.kept_with(run.folder / test.model)
        heard = {"test": test.examples if hearing.stages else selection.examples}
        audio = functools.partial(hearing.features, system, front_end, test.number, heard)
        inputs = Inputs.of(system, selection, cache, audio)
        scores = scorer(replicate(system.trained), inputs, test.examples)
        parts.append(test.scored(_among(scores, labels, selection.labels)))
    names = merged_labels(records, config.data.merge or {})
    return write_results(
        out,
        selection,
        parts,
        missing,
        config.modalities,
        **front_ends.notes(),
        **hearing.notes(),
        left_out=dict(collections.Counter(name for name in names if name not in labels)),
        unused_labels=[label for label in labels if label not in selection.labels],
    )


def _among(scores: np.ndarray, labels: list[str], shared: Sequence[str]) -> np.ndarray:
    """A `Scorer`'s columns for some of the labels. A missing modality's stay zero."""
    sources = scores.reshape(len(scores), -1, len(labels))
    kept = np.maximum(sources[..., [labels.index(label) for label in shared]], 1e-30)
    kept *= sources.any(axis=2, keepdims=True) / kept.sum(axis=2, keepdims=True)
    return kept.reshape(len(scores), -1)


def _enhance(
    run: Run, config: EnhancementConfig, records: Records, assigned: Assigned, folds: int
) -> Iterator[Scored]:
    stages, stage_of = enhancer_stages(config, records, cache_folder(config, run), folds)
    scorer = None
    _require_unchanged(run, stages)
    for test in assigned:
        enhancer = load_enhancer(run.folder / test.model)
        task = enhancer_task(enhancer.blueprint, config)
        scorer = scorer or MixtureScorer(task, config.train.micro_batch_size, config.data.buckets)
        stage = stage_of(test.number, "test", test.examples)
        yield test.scored(scorer.test(replicate(enhancer.variables), stage, test.examples))


def _require_unchanged(run: Run, stages: Stages) -> None:
    for name, fact in stages.identity().items():
        if fact != run.description()["identity"].get(name):
            raise InputError(f"{run.folder}: {name} has changed since it was trained")


def _assign(run: Run, models: list[str], selection: Selection) -> Assigned:
    """Gives each test speaker to the first model that has not heard them."""
    records, examples = selection.records, selection.examples
    if (records.splits[examples] == "test").any():
        examples = examples[records.splits[examples] == "test"]
    waiting, assigned = set(selection.speakers(examples)), []
    for name in models:
        if new := waiting - familiar_speakers(read_heard(run.folder / name), records):
            assigned.append(Test(name, np.intersect1d(examples, selection.spoken_by(sorted(new)))))
            waiting -= new
    if waiting:
        raise InputError(
            f"{records.folder}: every finished model of {run.folder} was trained on speakers "
            f"named {name_some(sorted(waiting))}, or on their clips, so none can be tested on them"
        )
    return assigned
