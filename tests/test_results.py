import errno
import json
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics as reference
from sklearn.utils.class_weight import compute_sample_weight

from serjax.core.errors import explain
from serjax.core.files import atomic
from serjax.core.tables import aligned_text
from serjax.experiments.results import write_results
from serjax.experiments.splits import Scored, Selection
from serjax.metrics.classification import (
    accuracy_scores,
    balanced_weights,
    calibration_error,
    confusion,
    intervals,
)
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


def test_intervals_agree_with_scipys_bootstrap_of_speakers():
    random = np.random.default_rng(0)
    right = random.uniform(size=(20, 30)) < random.uniform(0.3, 0.9, (20, 1))
    truth, speakers = random.integers(2, size=600), np.repeat(np.arange(20), 30)
    found = intervals(truth, np.where(right.ravel(), truth, 1 - truth), speakers)
    peer = scipy.stats.bootstrap([right.mean(axis=1)], np.mean, method="percentile", rng=random)
    assert found["wa"] == pytest.approx(peer.confidence_interval, abs=0.006)
    assert intervals(truth, truth, 0 * speakers) == {}


def test_calibration_error_weighs_each_bands_gap():
    scores = np.array([[0.95, 0.05]] * 4 + [[0.35, 0.65]] * 2)
    truth = np.array([0, 0, 0, 1, 1, 1])
    assert calibration_error(truth, scores) == pytest.approx((4 * 0.2 + 2 * 0.35) / 6)


def test_the_report_groups_by_sex_and_by_mixture(tmp_path):
    facts = [("female", 2), ("female", 7), ("male", 8), ("male", 30)]
    rows = [
        (sex, "ab"[i % 2], {"sex": sex, "conditions": {"snr": x}})
        for i, (sex, x) in enumerate(facts)
    ]
    results_of(tmp_path, rows, ([0, 1, 2, 3], [0, 1, 1, 1]))
    page = (tmp_path / "report.html").read_text()
    for group, count, accuracy in [("female", 2, 1), ("under 5", 1, 1), ("5 to 10", 2, 0.5)]:
        assert f"<td>{group}</td><td>{count}</td><td>{accuracy:.3f}</td>" in page
    assert "10 to 15" not in page and "SIR" not in page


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
