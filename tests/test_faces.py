"""Recognisers that read faces, on a task in which sound and colour each know half the label."""

import json

import jax
import numpy as np
import pytest

from serjax import Recognizer
from serjax.core.errors import InputError
from serjax.models.faces import FACE_HEADS, VideoConfig, _regions
from serjax.models.fusion import Fusion, FusionConfig, Opinion
from serjax.preparation.prepare import prepare
from serjax.runs.models import load_trained
from serjax.systems.cropping import make_cropper
from serjax.training.calibration import fit_shares
from tests import recipes
from tests.checkpoints import write_tiny_vit
from tests.sounds import save
from tests.videos import plain, write_video

pytestmark = pytest.mark.usefixtures("quick_compiles")

COLOURS = {"red": (200, 60, 60), "blue": (60, 60, 200)}
LABELS = [f"{tone} {colour}" for tone in ("angry", "sad") for colour in sorted(COLOURS)]


def flickering(colour, frames, seed=0):
    return [
        plain(COLOURS[colour] + x)
        for x in np.random.default_rng(seed).integers(20, size=(frames, 3))
    ]


def take(path, label, seed=0, seconds=1, sound=True, face=True):
    tone, colour = label.split()
    pictures = flickering(colour, 3 * seconds, seed)
    audio = recipes.utterance(tone, seed, seconds) if sound else None
    return write_video(path, np.array(pictures) * face, 3, audio)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("faces")
    for seed, (speaker, label, number) in enumerate(
        (x, y, z) for x in recipes.SPEAKERS for y in LABELS for z in range(2)
    ):
        take(folder / "corpus" / speaker / label / f"{number}.mp4", label, seed)
    prepare("folder", folder / "corpus", folder / "records")
    path = recipes.write_recipe(folder / "recipe.yaml", tiny_encoder, folder / "records")
    keys = json.loads(path.read_text())
    keys["data"] |= {"cache": str(folder / "cache")}
    keys["train"] |= {"steps": 30, "batch_size": 8, "final": False}
    keys |= {"video": {"encoder": str(write_tiny_vit(folder / "vit"))}, "head": {"kind": "linear"}}
    path.write_text(json.dumps(keys))
    return path


@pytest.fixture(scope="module")
def early(recipe):
    run = recipe.parent / "early"
    return run, recipes.train(recipe, run, "fusion.kind=attention", "data.validation=0", fold=1)


@pytest.fixture(scope="module")
def recognizer(early):
    return Recognizer.load(early[0] / "fold-1")


def test_early_fusion_knows_what_neither_half_does(early):
    assert early[1]["ua"] == 1
    assert max(early[1]["modalities"][name]["ua"] for name in ("audio", "video")) < 0.8


def test_a_video_gets_the_scores_that_it_got_in_the_test(early, recognizer):
    row = recipes.read_predictions(early[0])[0]
    result = recognizer.predict(video=row["path"])
    assert result.probabilities == pytest.approx({x: float(row[x]) for x in LABELS}, abs=2e-3)
    assert result.missing == ()


@pytest.mark.parametrize(
    ("lack", "missing", "known"), [("sound", "audio", "red"), ("face", "video", "sad")]
)
def test_what_is_there_is_used_and_what_is_not_is_named(recognizer, tmp_path, lack, missing, known):
    result = recognizer.predict(video=take(tmp_path / "a.mp4", "sad red", **{lack: False}))
    [own] = result.modalities.values()
    assert result.missing == (missing,)
    assert known in result.label
    assert result.probabilities == pytest.approx(own, abs=1e-6)


def test_the_command_takes_videos_sounds_and_the_two_apart(run, early, tmp_path):
    model = early[0] / "fold-1"
    take(tmp_path / "whole.mp4", "sad blue")
    take(tmp_path / "mute.mp4", "sad red", sound=False)
    save(tmp_path / "a.wav", recipes.utterance("angry", seconds=1))
    status, out, _ = run("predict", "whole.mp4", "a.wav", "--model", model, "--format", "json")
    assert (status, [x["missing"] for x in json.loads(out)]) == (0, [[], ["video"]])
    assert json.loads(out)[0]["label"] == "sad blue"
    assert "angry red" in run("predict", "a.wav", "--video", "mute.mp4", "--model", model)[1]


def test_a_timeline_follows_the_face_of_a_mute_video(run, early, tmp_path):
    write_video(tmp_path / "a.mp4", flickering("red", 12) + flickering("blue", 18), 3)
    out = run("predict", "a.mp4", "--model", early[0] / "fold-1", "--timeline", "--format", "json")
    rows = json.loads(out[1])
    assert [row["end"] for row in rows] == [2, 4, 6, 8, 10]
    assert [rows[i]["label"].split()[1] for i in (0, 1, 3, 4)] == ["red", "red", "blue", "blue"]


def test_with_no_detector_the_sound_is_still_heard(early, tmp_path):
    recognizer = Recognizer.load(early[0] / "fold-1", cropper=make_cropper(fetch=False))
    wide = [plain(90, 32, 64)] * 3
    path = write_video(tmp_path / "a.mp4", wide, 3, recipes.utterance("sad", seconds=1))
    assert recognizer.predict(video=path).missing == ("video",)
    with pytest.raises(InputError, match="--detector"):
        recognizer.predict(video=write_video(tmp_path / "b.mp4", wide, 3))


def test_damaged_pictures_leave_the_sound_and_nothing_at_all_is_said(recognizer, tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"no video")
    heard = recognizer.predict(
        recipes.utterance("sad", seconds=1), 16_000, video=tmp_path / "a.mp4"
    )
    assert (heard.label.split()[0], heard.missing) == ("sad", ("video",))
    blank = recognizer.predict(video=take(tmp_path / "b.mp4", "sad red", sound=False, face=False))
    assert (blank.label, blank.missing) == ("no speech", ("audio", "video"))


def test_an_export_and_records_with_no_faces_still_work(run, early, tmp_path):
    assert run("export", early[0] / "fold-1", "--out", "model")[0] == 0
    path = take(tmp_path / "corpus/eve/sad red/a.mp4", "sad red", 99)
    take(tmp_path / "corpus/eve/angry red/a.mp4", "angry red", 98)
    assert Recognizer.load(tmp_path / "model").predict(video=path).label == "sad red"
    prepare("folder", tmp_path / "corpus", tmp_path / "records", faces="none")
    status, out, _ = run("evaluate", early[0], "--records", "records")
    assert (status, "audio alone" in out, "video alone" in out) == (0, True, False)


def test_late_fusion_of_sound_words_and_faces(recipe, tmp_path):
    corpus, rows = recipe.parent / "corpus", ["path,label,speaker,text"]
    rows += [f"{x},{x.parent.name},{x.parents[1].name},so it is" for x in corpus.rglob("*.mp4")]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    (tmp_path / "vectors.txt").write_text("so 1 0\nit 0 1\nis 1 1\n")
    prepare("manifest", tmp_path / "m.csv", tmp_path / "records")
    keys = f"data.records={tmp_path / 'records'}", f"text.vectors={tmp_path / 'vectors.txt'}"
    metrics = recipes.train(recipe, tmp_path / "run", *keys, "fusion.kind=weighted", fold=1)
    assert list(metrics["modalities"]) == ["audio", "text", "video"]
    rows = recipes.read_predictions(tmp_path / "run")
    columns = [[f"{source}{x}" for x in LABELS] for source in ("", "audio:", "text:", "video:")]
    fused, *own = np.float64([[[row[x] for x in names] for row in rows] for names in columns])
    shares = load_trained(tmp_path / "run/fold-1")["calibration"]["fusion"]["shares"]
    np.testing.assert_allclose(fused, np.tensordot(shares, own, 1), atol=1e-5)
    assert shares[1] < shares.max()  # the words say nothing


def test_a_vit_alone_can_be_fine_tuned_under_the_papers_bilstm(recipe, tmp_path):
    keys = "encoder=null", "video.freeze=false", "video.head=bilstm", "video.units=4"
    recipes.train(recipe, tmp_path / "run", *keys, "train.encoder_learning_rate=1e-3", fold=1)
    rows = recipes.read_predictions(tmp_path / "run")
    assert all(row["label"].split()[1] == row["predicted"].split()[1] for row in rows)
    recognizer = Recognizer.load(tmp_path / "run/fold-1")
    result = recognizer.predict(video=rows[0]["path"]).probabilities
    assert result == pytest.approx({x: float(rows[0][x]) for x in LABELS}, abs=1e-4)
    with pytest.raises(InputError, match="reads only faces"):
        recognizer.predict(recipes.utterance("sad"), 16_000)


def test_records_with_no_faces_are_refused(recipe, tiny_records, tmp_path):
    with pytest.raises(InputError, match="has no faces"):
        recipes.train(recipe, tmp_path / "run", f"data.records={tiny_records}")


def test_a_frame_with_no_face_has_no_part_in_the_statistics():
    frames = np.random.default_rng(0).normal(size=(1, 6, 1, 1, 4)).astype(np.float32)
    frames[:, [2, 5]] = 0
    summary = FACE_HEADS["linear"](VideoConfig(), 2).summarise(frames)[0, 0, :, 0, 0]
    kept = frames[0, [0, 1, 3, 4], 0, 0]
    change = np.abs(kept[1::2] - kept[::2]).mean(axis=0)
    np.testing.assert_allclose(summary, [kept.mean(axis=0), kept.std(axis=0), change], atol=1e-5)


def test_regions_are_mirrored_means():
    regions = _regions(side=14, grid=3).reshape(6, 14, 14)
    np.testing.assert_allclose(regions.sum(axis=(1, 2)), 1, atol=1e-6)
    np.testing.assert_array_equal(regions, regions[..., ::-1])
    assert regions[1, :4, 5:9].all()
    assert not regions[1, 5:].any()


def test_attention_reads_the_other_modalitys_valid_steps_alone():
    random, fusion = np.random.default_rng(0), Fusion(FusionConfig("attention", hidden=8))
    steps, valid = np.float32(random.normal(size=(2, 1, 3, 5))), np.array([[True, True, False]])

    def inputs(steps):
        opinions = {
            x: Opinion(y[:, 0], y[:, 0, :2], y, valid) for x, y in zip("ab", steps, strict=True)
        }
        return opinions, np.ones((1, 2), bool), None

    start = fusion.init(jax.random.key(0), *inputs(steps))
    variables = jax.tree.map(lambda x: np.float32(random.normal(size=x.shape)), start)
    padding, inside = steps.copy(), steps.copy()
    padding[1, 0, 2], inside[1, 0, 1] = 9, -steps[1, 0, 1]
    plain, padded, changed = (fusion.apply(variables, *inputs(x)) for x in (steps, padding, inside))
    np.testing.assert_allclose(padded, plain, atol=1e-5)
    assert np.abs(changed - plain).max() > 1e-2


def test_late_fusions_shares_are_those_that_made_the_labels():
    random = np.random.default_rng(0)
    scores = random.dirichlet([0.2] * 4, size=(4000, 2))
    truth = np.array([random.choice(4, p=p) for p in np.array([0.75, 0.25]) @ scores])
    assert fit_shares(scores, truth, np.ones(4000)) == pytest.approx([0.75, 0.25], abs=0.03)
