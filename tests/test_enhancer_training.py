"""`serjax train` and `evaluate` with `task: enhancement`, and the use of what they make."""

import json

import jax
import numpy as np
import pytest

import serjax
from serjax import InputError
from serjax.core.config import build
from serjax.core.geometry import load_array
from serjax.experiments import cross_validation
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.evaluation import evaluate
from serjax.experiments.heard import read_heard
from serjax.inference.enhancer import Enhancer
from serjax.inference.loading import load_enhancer
from serjax.media.audio import resample
from serjax.media.recording import Stream
from serjax.runs.checkpoints import Checkpoints
from tests import recipes, rooms
from tests.sounds import save

pytestmark = pytest.mark.usefixtures("quick_compiles")

TESTED = ["speaker 0", "speaker 1"]
AUDIO = rooms.with_hiss(rooms.heard(rooms.voice(0, 0.6)))


@pytest.fixture(scope="module")
def values(voice_records, noise_folder):
    data = {"records": str(voice_records), "noise": str(noise_folder), "test_speakers": TESTED}
    return {
        "task": "enhancement",
        "data": data | {"crop_seconds": 1, "buckets": 1},
        "cascade": {"stages": "mvdr", "width": 8, "hidden": 8, "blocks": 1, "shortcut": True},
        "rooms": {"array": "respeaker4", "count": 4, "test_count": 4, "order": 2, "t60": 0.2},
        "train": {"steps": 6, "batch_size": 4, "evaluations": 2, "final": False},
    }


def train(values, out):
    return cross_validation.train(build(EnhancementConfig, values, "test"), out)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, values, quick_compiles):
    train(values, folder := tmp_path_factory.mktemp("enhancer"))
    return folder


def test_a_run_is_scored_on_speakers_that_it_never_heard(trained):
    metrics = json.loads((trained / "metrics.json").read_text())
    assert (metrics["speakers"], metrics["examples"]) == (TESTED, 4)
    assert metrics["si_snr"] > metrics["mixture_si_snr"]
    assert set(read_heard(trained / "fold-1")["manifest"]) == {f"speaker {n}" for n in range(2, 6)}
    assert evaluate(trained)[0] == metrics


def test_evaluation_on_other_records_refuses_heard_speakers(trained, tmp_path):
    clips = [(rooms.voice(20 + n, 1.0), f"speaker {n}", "sad") for n in range(3)]
    with pytest.raises(InputError, match="speakers named speaker 2"):
        evaluate(trained, recipes.write_records(tmp_path / "other", clips).folder)


def test_a_broken_run_resumes_to_the_same_weights(trained, values, tmp_path, monkeypatch):
    really_save = Checkpoints.save

    def save_and_stop(*arguments):
        really_save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", save_and_stop)
        train(values, tmp_path)
    train(values, tmp_path)
    resumed, unbroken = (load_enhancer(x / "fold-1").variables for x in (tmp_path, trained))
    jax.tree.map(np.testing.assert_array_equal, resumed, unbroken)


def test_the_model_enhances_its_own_array_at_any_rate(trained):
    model, audio = trained / "fold-1", resample(AUDIO, 16_000, 22_050)
    talker = serjax.enhance(audio, 22_050, "respeaker4", 40, model=model)
    assert talker.shape == audio[0].shape
    assert -15 < rooms.level_db(talker, audio[0]) < 3


@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        (AUDIO * [[1], [1], [0], [1]], {}, "microphone 3 is dead"),
        (AUDIO, {"array": 2 * load_array("respeaker4")}, "trained for another array"),
        (AUDIO, {"stages": "wpe"}, "cannot run the stages wpe; it has mvdr"),
    ],
)
def test_a_model_tied_to_an_array_names_what_it_cannot_do(trained, audio, options, cause):
    with pytest.raises(InputError, match=cause):
        serjax.enhance(audio, 16_000, direction=40, model=trained / "fold-1", **options)


def test_it_is_no_recogniser_and_does_not_run_live(trained):
    with pytest.raises(InputError, match="is an enhancer"):
        serjax.Recognizer.load(trained / "fold-1")
    with pytest.raises(InputError, match="cannot run on a live stream"):
        Enhancer.of(model=trained / "fold-1")(Stream("pipe", 16_000, 4, iter([AUDIO]), live=True))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rooms": {"array": "any"}}, "tied to one array"),
        ({"cascade": {"pairs": [[1, 4]], "blocks": 1}}, "names microphone 4"),
        (
            {"rooms": {"array": "respeaker4", "measured": "rooms"}},
            "a: a room needs three responses",
        ),
    ],
)
def test_a_run_that_could_not_end_does_not_begin(values, tmp_path, monkeypatch, changes, cause):
    monkeypatch.chdir(tmp_path)
    for room, azimuths in {"a": (0, 90), "b": (0, 90, 180), "c": (0, 90, 180)}.items():
        for azimuth in azimuths:
            responses = rooms.heard(np.eye(1, 500)[0], azimuth=azimuth, order=0)
            save(tmp_path / "rooms" / room / f"{azimuth}.wav", responses, subtype="FLOAT")
    with pytest.raises(InputError, match=cause):
        train(values | changes, tmp_path / "run")
    assert not (tmp_path / "run").exists()
