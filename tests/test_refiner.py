"""The shipped enhancer's network, and its files."""

import jax
import numpy as np
import pytest

from serjax import dsp
from serjax.core.config import to_plain
from serjax.core.cue import Cue
from serjax.core.scenes import Scenes
from serjax.dsp.mixing import MixingConfig, mix
from serjax.experiments.config import load_training_config
from serjax.experiments.heard import read_heard
from serjax.inference.loading import SHIPPED_ENHANCER, load_enhancer, shipped_enhancer
from serjax.rooms.config import RoomsConfig
from serjax.rooms.simulation import simulate_room
from serjax.runs.models import describe_model
from serjax.systems.enhancers import EnhancerBlueprint
from serjax.training.tasks.enhancement import EnhancementTask
from tests import rooms
from tests.sounds import agreement_db
from tests.test_config import ROOT

pytestmark = pytest.mark.usefixtures("quick_compiles")

RECIPE = load_training_config(ROOT / "configs/enhancer.yaml", ["data.records=r", "data.noise=n"])
SAMPLES = 12_000


def test_the_shipped_model_is_small_whole_and_made_by_its_recipe():
    assert sum(path.stat().st_size for path in SHIPPED_ENHANCER.iterdir()) <= 10_000_000
    assert load_enhancer(SHIPPED_ENHANCER).blueprint.settings == to_plain(RECIPE.refiner)
    assert describe_model(SHIPPED_ENHANCER)["history"][-1]["step"] == RECIPE.train.steps
    heard = read_heard(SHIPPED_ENHANCER)
    assert list(heard) == ["crema-d"]
    assert len(RECIPE.data.test_speakers) == 12
    assert not set(heard["crema-d"]) & set(RECIPE.data.test_speakers)


def test_channel_order_padding_and_other_rows_change_nothing():
    heard = rooms.heard(rooms.voice(0, 0.75)) + rooms.heard(rooms.voice(1, 0.75), azimuth=130)
    plain, order = rooms.with_hiss(heard), [0, 3, 1, 2]
    audio, positions = np.zeros((3, 5, 2 * SAMPLES), np.float32), np.zeros((3, 5, 3), np.float32)
    audio[:, :4, :SAMPLES] = plain, plain[order], 1000 * plain
    positions[:, :4] = rooms.circle(4), rooms.circle(4)[order], rooms.circle(4)
    audio[2, :, SAMPLES:] = 1

    def enhanced(audio, positions):
        azimuths = np.full((len(audio), dsp.frame_count(audio.shape[2], 512, 256)), 40.0)
        rows = np.ones(len(audio), np.int32)
        inputs = audio, SAMPLES * rows, Cue(positions, 4 * rows, azimuths)
        model = shipped_enhancer()
        return np.asarray(jax.jit(model.module(16_000).apply)(model.variables, *inputs))[:, 0]

    alone = enhanced(plain[None], positions[:1, :4])[0]
    for row, gain in zip(enhanced(audio, positions), (1, 1, 1000), strict=True):
        assert agreement_db(row[:SAMPLES] / gain, alone) > 50


def test_every_weight_learns_and_silent_rows_keep_the_gradient_finite():
    sizes = {"width": 8, "hidden": 8, "blocks": 1, "filters": 1}
    sizes |= {"wpe_coefficients": 4, "wiener_coefficients": 4}
    blueprint = EnhancerBlueprint("refiner", sizes, None)
    room = simulate_room(RoomsConfig(t60=(0.2, 0.2), order=2), rooms.circle(2), (0,))
    sounds = np.float32([rooms.voice(seed, 0.3) for seed in range(3)])
    one = Scenes(sounds, np.int32(4800), room, np.float32(1))
    scenes = jax.tree.map(lambda x: np.stack([x, x, 0 * x]), one)  # the last row is padding
    scenes.sounds[1] = 0
    mixture = mix(scenes, jax.random.split(jax.random.key(0), 3), MixingConfig())
    task = EnhancementTask(blueprint.module(), RECIPE.mixing, RECIPE.loss)
    loss = jax.value_and_grad(lambda variables: task.test(variables, mixture)[1]["loss"].sum())
    value, gradient = jax.jit(loss)(jax.jit(blueprint.initialise)(0))
    assert np.isfinite(value)
    for path, leaf in jax.tree.leaves_with_path(gradient):
        assert np.isfinite(leaf).all() and leaf.any(), path
