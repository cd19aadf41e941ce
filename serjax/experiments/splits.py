"""Which examples and labels a run uses, and which speakers each fold holds out."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from serjax.core.errors import InputError, name_some, suggest
from serjax.core.progress import notify
from serjax.experiments.config import BaseConfig, DataConfig, FoldsConfig
from serjax.models.emotion import AUDIO, TEXT, VIDEO
from serjax.records.index import Records, open_records

Examples = Int[np.ndarray, " examples"]  # rows of the records, ascending

_DEFAULT_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    records: Records
    labels: tuple[str, ...]
    targets: Int[np.ndarray, " records"]  # each record's place in `labels`, or -1 if left out

    @classmethod
    def of(cls, records: Records, labels: Sequence[str], merge: Mapping[str, str]) -> "Selection":
        places = {label: place for place, label in enumerate(labels)}
        targets = [places.get(name, -1) for name in merged_labels(records, merge)]
        return cls(records, tuple(labels), np.array(targets))

    @property
    def examples(self) -> Examples:
        return np.flatnonzero(self.targets >= 0)

    def require_text(self) -> None:
        if not any(self.records.texts[self.examples]):
            raise InputError(
                f"{self.records.folder}: has no transcripts. Prepare it with --transcribe, or give "
                "a manifest a text column"
            )

    def require_sound(self, examples: Examples) -> None:
        if not self.records.lengths[examples].any():
            what, recipe = ("faces", "ravdess/video") if self.records.reels else ("text", "text")
            raise InputError(
                f"{self.records.folder}: has {what} but no sound. Use a recipe for that alone, "
                f"such as configs/{recipe}.yaml"
            )

    def require_crops(self, kind: str) -> None:
        if not self.records.has(kind)[self.examples].any():
            raise InputError(
                f"{self.records.folder}: has no {kind}. Prepare it from its videos, with "
                "--faces detect or --detector unless they are ready crops"
                + ". Lips need 12 frames a second"
                * (kind == "lips")
            )

    def usable_by(self, modalities: Sequence[str]) -> "Selection":
        """Without the examples that a model can make nothing of. Words never leave one out."""
        if TEXT in modalities:
            return self
        senses = {"sound": self.records.lengths > 0} if AUDIO in modalities else {}
        senses |= {"face": self.records.has("faces")} if VIDEO in modalities else {}
        usable = np.any(list(senses.values()), axis=0)
        if not usable[self.examples].any():
            self.require_sound(self.examples) if AUDIO in modalities else self.require_crops(
                "faces"
            )
        targets = np.where(usable, self.targets, -1)
        if count := int(np.sum(targets != self.targets)):
            lack = " or ".join(senses)
            notify(f"{self.records.folder}: {count} examples have no {lack}, and are left out")
        return dataclasses.replace(self, targets=targets)

    def spoken_by(self, speakers: Sequence[str] | Shaped[np.ndarray, " speakers"]) -> Examples:
        return np.flatnonzero((self.targets >= 0) & np.isin(self.records.speakers, speakers))

    def speakers(self, examples: Examples) -> list[str]:
        return np.unique(self.records.speakers[examples]).tolist()


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """No speaker is in two of the parts, unless a corpus's official split has it so."""

    number: int
    train: Examples
    validation: Examples
    test: Examples

    def parts(self) -> dict[str, Examples]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def heard(self) -> Examples:
        return np.union1d(self.train, self.validation)


class Scored(NamedTuple):
    """The examples that one model was tested on."""

    fold: str
    examples: Examples
    scores: Float[np.ndarray, "examples columns"]
    # If the model was trained on these records: how they were split, and its model.json.
    split: Fold | None = None
    training: Mapping[str, Any] = {}


def merged_labels(records: Records, merge: Mapping[str, str]) -> list[str]:
    return [merge.get(label, label) for label in records.labels.tolist()]


def select(records: Records, config: DataConfig) -> Selection:
    """Joins labels first, then chooses among the joined ones."""
    merge = config.merge or {}
    present = set(merged_labels(records, merge))
    for key, names, known in (
        ("data.merge", merge, set(records.labels.tolist())),
        ("data.labels", config.labels or (), present),
    ):
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"{key}: {records.folder} has no label '{unknown[0]}'. {suggest(unknown[0], known)}"
            )
    labels = sorted(set(config.labels or present))
    if len(labels) < 2:
        raise InputError(f"{records.folder}: training needs two labels, and has only '{labels[0]}'")
    return Selection.of(records, labels, merge)


def select_all(records: Records) -> Selection:
    """For a task that has no use for labels."""
    return Selection(records, (), np.zeros(len(records), int)).usable_by([AUDIO])


def make_folds(selection: Selection, config: FoldsConfig) -> list[Fold]:
    """The seed plays no part, so that runs on the same records can be compared."""
    examples = selection.examples
    splits = selection.records.splits[examples]
    if config.test_speakers:
        test = _spoken_by_all(selection, config.test_speakers)
        return [_fold(1, selection, np.setdiff1d(examples, test), test, config.validation)]
    if config.folds is None and (splits != "").any():
        train, validation, test = (examples[splits == s] for s in ("train", "validation", "test"))
        if not len(train) or not len(test):
            raise InputError(
                f"{selection.records.folder}: its split needs both train and test examples. "
                "To cross-validate instead, set data.folds"
            )
        if len(validation):
            return [Fold(1, train, validation, test)]
        return [_fold(1, selection, train, test, config.validation)]
    tests = [selection.spoken_by(group) for group in _test_speakers(selection, config.folds)]
    return [
        _fold(number, selection, np.setdiff1d(examples, test), test, config.validation)
        for number, test in enumerate(tests, 1)
    ]


def tested_speakers(config: BaseConfig) -> list[list[str]]:
    """Each fold's."""
    records = open_records(Path(config.data.records).expanduser())
    data = config.data
    selection = select(records, data) if isinstance(data, DataConfig) else select_all(records)
    return [selection.speakers(fold.test) for fold in make_folds(selection, data)]


def thinned(fold: Fold, selection: Selection, share: float) -> Fold:
    """With a share of the examples that are not tested, spread evenly over labels and speakers."""

    def some(examples: Examples) -> Examples:
        drawn = np.random.default_rng(0).permutation(examples)
        ordered = drawn[np.lexsort((selection.records.speakers[drawn], selection.targets[drawn]))]
        return np.sort(ordered[np.diff(np.ceil(np.arange(len(ordered) + 1) * share)) > 0])

    return dataclasses.replace(fold, train=some(fold.train), validation=some(fold.validation))


def _spoken_by_all(selection: Selection, speakers: Sequence[str]) -> Examples:
    known, folder = selection.speakers(selection.examples), selection.records.folder
    if unknown := [name for name in speakers if name not in known]:
        raise InputError(f"data.test_speakers: {folder} has no speaker {name_some(unknown)}")
    if set(known) == set(speakers):
        raise InputError(f"data.test_speakers: leaves nobody in {folder} to train on")
    return selection.spoken_by(speakers)


def _test_speakers(selection: Selection, count: int | None) -> Sequence[Sequence[str]]:
    records = selection.records
    names, clips = np.unique(records.speakers[selection.examples], return_counts=True)
    if count is None and records.folds and set(names) == set().union(*records.folds):
        return records.folds
    if len(names) < (count or 2):
        raise InputError(
            f"{records.folder}: {count or 2} folds that share no speaker need {count or 2} "
            f"speakers, and it has {len(names)}"
        )
    count = count or min(_DEFAULT_FOLDS, len(names))
    by_size = names[np.argsort(-clips, kind="stable")].tolist()
    return [by_size[start::count] for start in range(count)]


def _fold(number: int, selection: Selection, rest: Examples, test: Examples, share: float) -> Fold:
    """Sets validation speakers aside, but never one whom training needs for a label."""
    speakers = np.random.default_rng(number).permutation(selection.speakers(rest))
    wanted = max(round(share * len(speakers)), 1) if share else 0
    labels, train, taken = set(selection.targets[rest]), rest, 0
    for speaker in speakers:
        if taken == wanted:
            break
        remaining = train[selection.records.speakers[train] != speaker]
        if set(selection.targets[remaining]) == labels:
            train, taken = remaining, taken + 1
    return Fold(number, train, np.setdiff1d(rest, train), test)
