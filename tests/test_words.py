"""Runs that read words, alone and fused, from the corpus to `predict`."""

import csv
import io
import itertools
import json

import numpy as np
import pytest

from serjax import InputError, Recognizer
from serjax.experiments.evaluation import evaluate
from serjax.inference.loading import load_system
from serjax.preparation.prepare import prepare
from serjax.records.index import open_records
from serjax.systems.transcriber import CtcModel
from tests import recipes
from tests.checkpoints import add_ctc_head, write_tiny_checkpoint
from tests.recipes import SPEAKERS, utterance
from tests.sounds import save

pytestmark = pytest.mark.usefixtures("quick_compiles")

VOCABULARY = ["yes", "no", "it", "is", "so", "well"]
TEXT = ("text.width=16", "train.text_learning_rate=0.01", "train.steps=60", "train.batch_size=16")


def write_vectors(path):
    rows = np.random.default_rng(0).normal(size=(len(VOCABULARY), 8)).round(3)
    path.write_text(
        "".join(f"{w} {' '.join(map(str, r))}\n" for w, r in zip(VOCABULARY, rows, strict=True))
    )
    return path


@pytest.fixture(scope="module")
def transcriber(tmp_path_factory):
    return add_ctc_head(write_tiny_checkpoint(tmp_path_factory.mktemp("ctc")))


@pytest.fixture(scope="module")
def halves(tmp_path_factory, transcriber):
    """Keys for a task in which the pitch holds half of the label, and one word the other half."""
    folder, random = tmp_path_factory.mktemp("halves"), np.random.default_rng(0)
    clips = []
    for speaker, voice, word, _ in itertools.product(
        SPEAKERS, ("angry", "sad"), ("yes", "no"), range(12)
    ):
        text = " ".join(random.permutation([word, *random.choice(VOCABULARY[2:], 2)]))
        clips.append((utterance(voice, len(clips)), speaker, f"{voice} {word}", {"text": text}))
    records = recipes.write_records(folder / "records", clips).folder
    vectors = write_vectors(folder / "vectors.txt")
    return (
        f"data.records={records}",
        f"text.vectors={vectors}",
        f"text.transcriber={transcriber}",
        *TEXT,
    )


@pytest.fixture(scope="module")
def fused(tmp_path_factory, tiny_recipe, halves):
    folder = tmp_path_factory.mktemp("fused")
    copy = write_vectors(folder / "vectors.txt")
    recipes.train(tiny_recipe, folder / "run", *halves, f"text.vectors={copy}")
    copy.unlink()
    return folder / "run"


def assert_fusion_beats_both(metrics):
    assert metrics["wa"] > 0.9
    assert all(0.3 < alone["wa"] < 0.7 for alone in metrics["modalities"].values())
    assert list(metrics["modalities"]) == ["audio", "text"]


def test_learned_fusion_beats_both_halves(fused):
    metrics = json.loads((fused / "metrics.json").read_text())
    assert_fusion_beats_both(metrics)
    assert metrics["transcripts"] == {"the corpus": 192}
    assert "the corpus (192)" in (fused / "report.html").read_text()
    assert evaluate(fused)[0]["modalities"] == metrics["modalities"]


def test_fused_features_beat_both_halves(tiny_recipe, halves, tmp_path):
    keys = ("fusion.kind=features", "text.filter=chebyshev", "text.learned_words=9")
    assert_fusion_beats_both(recipes.train(tiny_recipe, tmp_path, *halves, *keys, fold=1))


def test_predict_agrees_with_the_run_and_needs_no_vectors_file(fused):
    records = open_records(json.loads((fused / "metrics.json").read_text())["records"])
    row, recognizer = recipes.read_predictions(fused)[5], Recognizer.load(fused / "fold-1")
    place = records.paths.tolist().index(row["path"])
    found = recognizer.predict(records.audio(place), 16_000, text=records.texts[place])
    for prefix, scores in [
        ("", found.probabilities),
        *((f"{k}:", v) for k, v in found.modalities.items()),
    ]:
        assert scores == pytest.approx({x: float(row[prefix + x]) for x in scores}, abs=2e-3)


@pytest.mark.parametrize("text", ["", "?!", "zzz qqq", "\u041f\u0440\u0438\u0432\u0435\u0442!"])
def test_unusable_text_is_a_missing_modality(fused, text):
    found = Recognizer.load(fused).predict(utterance("sad"), 16_000, text=text)
    assert list(found.modalities) == ["audio"]
    assert found.probabilities == pytest.approx(found.modalities["audio"], abs=1e-6)


def test_words_alone_serve_with_no_sound(fused):
    recognizer = Recognizer.load(fused)
    found = recognizer.predict(text="No")
    assert list(found.modalities) == ["text"] and found.label.endswith(" no")
    assert recognizer.predict(np.zeros(8000), 16_000, text="No") == found
    assert recognizer.predict(np.zeros(8000), 16_000).label == "no speech"


def test_the_command_shows_each_modality(run, fused, tmp_path):
    save(tmp_path / "a.wav", utterance("angry"))
    assert run("export", fused, "--out", "model")[0] == 0
    command = ("predict", "a.wav", "--model", "model")
    [entry] = json.loads(run(*command, "--text", "well yes", "--format", "json")[1])
    assert (entry["label"], entry["text"], entry["transcribed"]) == ("angry yes", "well yes", False)
    [row] = csv.DictReader(io.StringIO(run(*command, "--text", "=yes", "--format", "csv")[1]))
    assert float(row["text:angry yes"]) > float(row["text:angry no"]) and row["text"] == "'=yes"
    table = run(*command, "--text", "")[1]
    assert "audio alone  angry" in table and "(missing)" in table
    [entry] = json.loads(run(*command, "--format", "json")[1])
    assert entry["transcribed"] and entry["text"]
    assert "one whole recording" in run(*command, "a.wav", "--text", "yes")[2]


def test_a_fused_run_starts_from_another(tiny_recipe, halves, fused, tmp_path):
    keys = ("train.steps=1", "train.learning_rate=1e-9", "train.text_learning_rate=1e-9")
    recipes.train(tiny_recipe, tmp_path, *halves, *keys, f"init={fused}", fold=1)
    before, after = (load_system(x / "fold-1").trained["params"]["text"] for x in (fused, tmp_path))
    np.testing.assert_allclose(after["Dense_0"]["kernel"], before["Dense_0"]["kernel"], atol=1e-6)


def test_prepare_transcribes_only_what_has_no_text(run, transcriber, tmp_path):
    for name, seed in (("a", 0), ("b", 1)):
        save(tmp_path / f"{name}.wav", utterance("sad", seed))
    (tmp_path / "m.csv").write_text("path,label,speaker,text\na.wav,x,s,Given\nb.wav,y,s,\n")
    options = ("--transcribe", "--transcriber", transcriber)
    status, output, _ = run("prepare", "manifest", "m.csv", "--out", "records", *options)
    assert status == 0 and "Transcribed from speech: 1" in output
    records, model = open_records(tmp_path / "records"), CtcModel(str(transcriber))
    alone = model.spell(np.asarray(model((records.audio(1), records.lengths[1:])))[0])
    assert records.texts.tolist() == ["Given", alone] and alone
    assert records.transcribed.tolist() == [False, True]


def test_ctc_joins_repeats_before_it_drops_blanks(transcriber, tiny_encoder):
    assert CtcModel(str(transcriber)).spell(np.array([2, 0, 3, 3, 0, 3, 1, 2, 2, 4, 2])) == "AA B"
    with pytest.raises(InputError, match="has no CTC head"):
        CtcModel(str(tiny_encoder))


@pytest.fixture(scope="module")
def meld(tmp_path_factory):
    """The same lines and clip names in each split. Few lines have a clip."""
    folder = tmp_path_factory.mktemp("meld")
    header = "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID\n"
    lines = [("Yes, it is!", "joy"), ("No\u2026", "anger"), ("Well no", "anger"), ("So yes", "joy")]
    for part in ("train", "dev", "test"):
        rows = [f'{n},"{text}",Ross,{label},,0,{n}\n' for n, (text, label) in enumerate(lines)]
        (folder / f"{part}_sent_emo.csv").write_text(
            header + "".join(rows) + "9,Hm,Ross,odd,,1,0\n", "utf-8"
        )
    save(folder / "output_repeated_splits_test" / "dia0_utt1.wav", utterance("angry"))
    save(folder / "train_splits" / "dia0_utt1.wav", utterance("angry", 1))
    (folder / "output_repeated_splits_test" / "dia0_utt2.mp4").write_bytes(b"broken")
    return prepare("meld", folder, tmp_path_factory.mktemp("records") / "meld")


def test_meld_keeps_every_line_with_or_without_its_clip(meld):
    records = meld.records
    assert records.splits.tolist() == ["train"] * 4 + ["validation"] * 4 + ["test"] * 4
    assert records.labels[:2].tolist() == ["happy", "angry"]
    assert np.flatnonzero(records.lengths).tolist() == [1, 9]
    assert len(meld.skips) == 4


@pytest.mark.parametrize("keys", [("encoder=null",), ("fusion.kind=max",)], ids=["alone", "fused"])
def test_text_trains_where_sound_is_missing(tiny_recipe, meld, tmp_path, keys):
    vectors = write_vectors(tmp_path / "vectors.txt")
    data = (f"data.records={meld.records.folder}", "data.folds=null", "train.final=false")
    metrics = recipes.train(
        tiny_recipe, tmp_path / "run", *TEXT, *data, *keys, f"text.vectors={vectors}"
    )
    assert (metrics["wa"], metrics["shared_speakers"]) == (1, ["Ross"])
    recognizer = Recognizer.load(tmp_path / "run" / "fold-1")
    assert recognizer.predict(text="Well no").label == "angry"
    assert sum(recognizer.predict(text="").probabilities.values()) == pytest.approx(1)


def test_a_recipe_that_the_records_cannot_feed_is_refused(tiny_recipe, meld, tmp_path):
    vectors = write_vectors(tmp_path / "vectors.txt")
    with pytest.raises(InputError, match="has no transcripts"):
        recipes.train(tiny_recipe, tmp_path / "run", f"text.vectors={vectors}")
    with pytest.raises(InputError, match=r"add text\.vectors"):
        recipes.train(tiny_recipe, tmp_path / "run", "encoder=null")
    (tmp_path / "other.txt").write_text("oui 1 2\n")
    with pytest.raises(InputError, match="has vectors for only 0 of the 16 words"):
        keys = (f"data.records={meld.records.folder}", f"text.vectors={tmp_path / 'other.txt'}")
        recipes.train(tiny_recipe, tmp_path / "run", *keys, "data.folds=null")


def test_a_start_on_an_official_split_keeps_its_gcn_only_with_the_same_vectors(
    tiny_recipe, tiny_records, meld, tmp_path
):
    vectors, first = write_vectors(tmp_path / "vectors.txt"), tmp_path / "first"
    keys = (*TEXT, f"data.records={meld.records.folder}", "data.folds=null", "encoder=null")
    keys += (f"text.vectors={vectors}",)
    recipes.train(tiny_recipe, first, *keys)
    with pytest.raises(InputError, match="was trained on Ross"):
        recipes.train(tiny_recipe, tmp_path / "leak", *keys, f"init={first / 'final'}")
    with pytest.raises(InputError, match="has no transcripts"):
        evaluate(first, tiny_records)

    def classifier(name):
        still = ("train.steps=1", "train.text_learning_rate=1e-9", "train.final=false")
        recipes.train(tiny_recipe, tmp_path / name, *keys, *still, f"init={first}")
        return load_system(tmp_path / name / "fold-1").trained["params"]["text"]["Dense_0"][
            "kernel"
        ]

    assert np.abs(classifier("same")).max() > 0.01
    vectors.write_text(vectors.read_text().replace("0.", "1."))
    assert np.abs(classifier("other")).max() < 1e-6


@pytest.mark.parametrize("kind", ["fourier", "chebyshev"])
def test_only_a_network_with_edges_learns_which_word_is_negated(tiny_recipe, tmp_path, kind):
    """Both labels have the same words. They differ in whether `no` stands beside `yes`."""
    lines = {"near": ("no yes it so", "it so yes no"), "far": ("yes it so no", "no it so yes")}
    rows = [(speaker, x, text) for speaker in SPEAKERS for x in lines for text in lines[x]]
    clips = [(utterance("sad", n, 0.01), *row[:2], {"text": row[2]}) for n, row in enumerate(rows)]
    records = recipes.write_records(tmp_path / "records", clips).folder
    keys = (*TEXT, f"data.records={records}", f"text.vectors={write_vectors(tmp_path / 'v.txt')}")
    keys += ("encoder=null", f"text.filter={kind}")
    assert recipes.train(tiny_recipe, tmp_path / "graph", *keys, fold=1)["wa"] == 1
    recipes.train(tiny_recipe, tmp_path / "bag", *keys, "text.edges=false", fold=1)
    assert np.ptp(recipes.predicted_scores(tmp_path / "bag", lines), axis=0).max() < 1e-4
