"""The lip cue: from the records to the mask networks, and through `enhance`."""

from pathlib import Path

import jax
import numpy as np
import pytest

from serjax import enhance
from serjax.core.cue import Cue
from serjax.core.errors import InputError
from serjax.dsp import frame_count
from serjax.experiments import cross_validation
from serjax.experiments.config import load_training_config
from serjax.experiments.stages import enhancer_stages
from serjax.models.cascade import Cascade, CascadeConfig
from serjax.models.lips import LipEncoder
from serjax.preparation.prepare import prepare
from serjax.records.order import Plan
from tests import rooms
from tests.videos import plain, write_video

pytestmark = pytest.mark.usefixtures("quick_compiles")

TINY = {"width": 4, "hidden": 4, "blocks": 1, "lip_width": 1, "lip_pixels": 8}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Each frame's brightness is four times its number. Speech starts after 0.8 s."""
    folder = tmp_path_factory.mktemp("lips")
    for number in range(3):
        sound = np.pad(rooms.voice(number, 0.6), (12_800, 0))
        write_video(
            folder / f"c/{number}/x/a.mp4", [plain(4 * n + 4) for n in range(35)], 25, sound
        )
    return prepare("folder", folder / "c", folder / "records").records


@pytest.fixture(scope="module")
def config(records, noise_folder):
    keys = [f"data.records={records.folder}", f"data.noise={noise_folder}", "train.steps=1"]
    keys += [f"cascade.{key}={value}" for key, value in TINY.items()]
    keys += ["rooms.count=1", "rooms.test_count=1", "rooms.order=1"]
    return load_training_config(Path("configs/lips_small.yaml"), keys)


def test_the_encoder_is_as_large_as_resnet_18():
    inputs = np.zeros((1, 2, 112, 112), np.uint8), np.ones((1, 2), bool)
    output, variables = jax.eval_shape(
        LipEncoder(64, 112, None).init_with_output, jax.random.key(0), *inputs
    )
    # torchvision's count, less its classifier, with five grey frames in place of three colours.
    assert (
        sum(x.size for x in jax.tree.leaves(variables["params"]))
        == 11_689_512 - 513_000 + 2 * 49 * 64
    )
    assert output.shape == (1, 2, 512)


def test_lips_stay_in_time_with_a_trimmed_and_cropped_clip(config, records, tmp_path):
    stage = enhancer_stages(config, records, tmp_path, 3)[1](1, "train", np.arange(3))
    scenes = stage.read(Plan(2, 3200, np.array([1]), np.array([1920])), [(0,)])
    start = stage.origins[1] + 1920
    np.testing.assert_allclose(scenes.sounds[0, 0], records.audio(1)[0, start : start + 3200])
    assert stage.origins[1] > 8000
    np.testing.assert_allclose(
        scenes.lips[0, :, 50, 50] / 4 - 1, start / 640 + np.arange(5), atol=1
    )
    assert not scenes.lips[1].any()


@pytest.mark.parametrize("stage", ["wpe", "mvdr"])
def test_each_network_heeds_the_lips_and_not_their_padding(stage):
    model, random = (
        Cascade(CascadeConfig((stage,), wpe_stacks=1, lips=True, **TINY)),
        np.random.default_rng(0),
    )
    audio = np.float32(rooms.with_hiss(rooms.heard(rooms.voice(0, 0.4), count=2)))[None, :, :6400]
    azimuths = np.zeros((1, frame_count(6400, 512, 256)), np.float32)
    lips = random.integers(256, size=(3, 1, 10, 112, 112), dtype=np.uint8)
    lips[1, 0, :8], lips[2] = lips[0, 0, :8], lips[2] // 8
    cues = [Cue(np.zeros((1, 2, 3), np.float32), np.array([2]), azimuths, x) for x in lips]
    shapes = jax.eval_shape(model.init, jax.random.key(0), audio, np.array([5120]), cues[0])

    def drawn(path, leaf):
        if path[-1].key.startswith("kernel"):
            return np.float32(random.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape))
        return np.full(leaf.shape, 0 if path[-1].key == "mean" else 0.7, np.float32)

    variables = jax.tree.map_with_path(drawn, shapes)
    run = jax.jit(model.apply)
    first, padded, other = (run(variables, audio, np.array([5120]), cue) for cue in cues)
    np.testing.assert_array_equal(first, padded)
    assert np.abs(first - other).max() > 1e-6


def test_a_trained_model_takes_a_video_and_says_when_it_needs_one(config, records, tmp_path):
    cross_validation.train(config, tmp_path / "run", fold=1)
    audio, model = rooms.with_hiss(rooms.heard(rooms.voice(0, 0.7))), tmp_path / "run/fold-1"
    dark = write_video(tmp_path / "dark.mp4", [plain(250 - 9 * n) for n in range(18)])
    first, second = (enhance(audio, 16_000, model=model, video=x) for x in (records.paths[0], dark))
    assert np.isfinite(first).all()
    assert not np.array_equal(first, second)
    for video in (None, write_video(tmp_path / "blank.mp4", [0 * plain(0)] * 18)):
        with pytest.raises(InputError, match="give it --video"):
            enhance(audio, 16_000, model=model, video=video)
