import itertools

import numpy as np
import pytest

from serjax.core.errors import InputError
from serjax.experiments.config import DataConfig
from serjax.experiments.splits import make_folds, select
from serjax.preparation.prepare import prepare
from serjax.records.index import open_records
from tests.recipes import write_records
from tests.sounds import babble, save

EMOBOX_RAVDESS = [
    "01 11 20 21",
    "04 10 12 14",
    "08 09 19 23",
    "03 05 07 24",
    "02 15 16 18",
    "06 13 17 22",
]


def records_of(folder, rows):
    clips = [(babble(seed, 0.01), *row) for seed, row in enumerate(rows)]
    return write_records(folder / "records", clips)


def parts_of(records, **settings):
    """The train, validation and test speakers of each fold, which must share none."""
    config = DataConfig(records=str(records.folder), **settings)
    selection, folds = select(records, config), []
    for fold in make_folds(selection, config):
        parts = fold.train, fold.validation, fold.test
        assert sorted(np.concatenate(parts)) == selection.examples.tolist()
        folds.append([set(records.speakers[part].tolist()) for part in parts])
        assert not any(a & b for a, b in itertools.combinations(folds[-1], 2))
    return folds


@pytest.mark.parametrize(
    ("speakers", "asked", "made"), [(2, None, 2), (3, None, 3), (13, None, 5), (7, 7, 7), (9, 2, 2)]
)
def test_each_speaker_is_tested_once_and_is_never_on_two_sides(tmp_path, speakers, asked, made):
    rows = [(f"s{i}", label) for i in range(speakers) for label in "ab" * (1 + i % 3)]
    folds = parts_of(records_of(tmp_path, rows), folds=asked)
    assert len(folds) == made
    assert sorted(name for _, _, test in folds for name in test) == sorted({s for s, _ in rows})
    assert all(train and (validation or speakers == 2) for train, validation, _ in folds)


def test_ravdess_has_emoboxs_folds(tmp_path):
    for actor, emotion in itertools.product(range(1, 25), (1, 4)):
        name = f"03-01-{emotion:02}-01-01-01-{actor:02}.wav"
        save(tmp_path / "corpus" / name, babble(actor * 10 + emotion, 0.1))
    prepare("ravdess", tmp_path / "corpus", tmp_path / "records")
    records = open_records(tmp_path / "records")
    folds = parts_of(records)
    assert [" ".join(sorted(test)) for _, _, test in folds] == EMOBOX_RAVDESS
    assert [len(validation) for _, validation, _ in folds] == [3] * 6
    assert len(parts_of(records, folds=4)) == 4
    assert not any(validation for _, validation, _ in parts_of(records, validation=0))


def test_validation_never_takes_the_only_speaker_of_a_label(tmp_path):
    rows = [*itertools.product("pqrs", "ab"), ("p", "rare")]
    for train, validation, test in parts_of(records_of(tmp_path, rows), validation=0.9):
        assert validation and "p" in train | test


@pytest.mark.parametrize("third", ["validation", "train"])
def test_a_split_takes_the_place_of_folds(tmp_path, third):
    splits = {"p": "train", "q": "test", "r": third}
    rows = [(name, label, {"split": split}) for name, split in splits.items() for label in "ab"]
    records = records_of(tmp_path, rows)
    [(train, validation, test)] = parts_of(records)
    assert (train | validation, test, len(validation)) == ({"p", "r"}, {"q"}, 1)
    assert third == "train" or validation == {"r"}
    assert len(parts_of(records, folds=3)) == 3


def test_labels_are_merged_then_chosen_and_their_order_is_immaterial(tmp_path):
    records = records_of(tmp_path, [("p", label) for label in ("sad", "calm", "angry", "neutral")])
    for labels in itertools.permutations(["sad", "neutral"]):
        selection = select(
            records, DataConfig(records="", labels=labels, merge={"calm": "neutral"})
        )
        assert (selection.labels, selection.targets.tolist()) == (("neutral", "sad"), [1, 0, -1, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": ("sad", "angri")}, r"data.labels: .* no label 'angri'. Did you mean 'angry'"),
        ({"merge": {"clam": "sad"}}, r"data.merge: .* no label 'clam'"),
        ({"merge": {"angry": "sad"}}, "needs two labels"),
        ({"folds": 3}, "need 3 speakers, and it has 2"),
    ],
)
def test_impossible_choices_are_refused(tmp_path, settings, message):
    records = records_of(tmp_path, itertools.product("pq", ("sad", "angry")))
    with pytest.raises(InputError, match=message):
        parts_of(records, **settings)
