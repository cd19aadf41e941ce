import errno
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.utils.class_weight import compute_sample_weight

from serjax.core.errors import explain
from serjax.core.files import atomic
from serjax.core.tables import aligned_text
from serjax.experiments.results import Scored, write_results
from serjax.experiments.splits import Selection
from serjax.metrics.classification import accuracy_scores, balanced_weights, confusion
from tests.recipes import read_predictions, write_records
from tests.sounds import babble


def results_of(folder, rows, *folds):
    """Each fold is its examples and the places of their predicted labels."""
    clips = [(babble(seed, 0.01), *row) for seed, row in enumerate(rows)]
    labels = sorted({row[1] for row in rows})
    selection = Selection.of(write_records(folder / "<records>", clips), labels, {})
    parts = [
        Scored(str(number), np.array(examples), np.eye(len(labels))[predicted])
        for number, (examples, predicted) in enumerate(folds, 1)
    ]
    write_results(folder, selection, parts, missing=[])
    return json.loads((folder / "metrics.json").read_text())


def test_nine_neutral_and_one_sad_all_called_neutral(tmp_path):
    rows = [("ann", "neutral")] * 9 + [("bo", "sad")]
    metrics = results_of(tmp_path, rows, (range(9), [0] * 9), ([9], [0]))
    assert (metrics["wa"], metrics["ua"], metrics["confusion"]) == (0.9, 0.5, [[9, 0], [1, 0]])
    assert [fold["wa"] for fold in metrics["folds"]] == [1, 0]  # pooled, and not their mean


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_scores_and_weights_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth, predicted = random.choice([0, 1, 3], 60, p=[0.7, 0.2, 0.1]), random.integers(4, size=60)
    assert accuracy_scores(truth, predicted) == pytest.approx(
        {
            "wa": reference.accuracy_score(truth, predicted),
            "ua": reference.balanced_accuracy_score(truth, predicted),
            "macro_f1": reference.f1_score(truth, predicted, average="macro"),
            "weighted_f1": reference.f1_score(truth, predicted, average="weighted"),
        }
    )
    assert (confusion(truth, predicted, 4) == reference.confusion_matrix(truth, predicted)).all()
    np.testing.assert_allclose(balanced_weights(truth), compute_sample_weight("balanced", truth))


def test_the_share_of_transcripts_heard_in_training_is_reported(tmp_path):
    texts = [("ann", "a", "Hello."), ("ann", "b", "No."), ("bo", "a", "Hello."), ("bo", "b", "")]
    rows = [(speaker, label, {"text": text}) for speaker, label, text in texts]
    assert results_of(tmp_path, rows, ([0, 1], [0, 1]))["repeated_transcripts"] == 0.5
    assert "50% of the test transcripts" in (tmp_path / "report.html").read_text()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.add(text)


def test_hostile_names_stay_text(tmp_path):
    script, formula = "<script>alert(1)</script>", '=HYPERLINK("x")'
    rows = [
        ("<img src=x>", script, {"path": '@a,"b"\n=1.wav'}),
        ("+1", formula, {"path": "a\r=1.wav"}),
        ("é", formula, {"path": "caf\udce9.wav"}),  # a file name that is not UTF-8
    ]
    results_of(tmp_path, rows, ([0, 1, 2], [0, 1, 1]))
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "img", "records"}
    assert {script, formula, "+1, <img src=x>, é"} <= page.texts

    table = read_predictions(tmp_path)
    assert list(table[0]) == [
        "path",
        "speaker",
        "fold",
        "label",
        "predicted",
        script,
        f"'{formula}",
    ]
    assert [(row["path"], row["speaker"], row["label"]) for row in table] == [
        ('\'@a,"b"\n=1.wav', "<img src=x>", script),
        ("a\r=1.wav", "'+1", f"'{formula}"),
        ("caf\\udce9.wav", "é", f"'{formula}"),
    ]
    assert aligned_text([["\x1b[2J", "b"], ["c", "d"]]) == "\\x1b[2J  b\nc        d"


def test_a_failed_write_names_the_file_and_leaves_the_earlier_one(tmp_path):
    path = tmp_path / "metrics.json"
    path.write_text("earlier")
    with pytest.raises(OSError) as caught, atomic(path) as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert explain(caught.value) == f"{path}: No space left on device"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
