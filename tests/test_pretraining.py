"""HuBERT's masked prediction, and fine-tuning from it."""

import jax
import numpy as np
import pytest
import scipy.spatial
import scipy.special
from scipy.cluster.vq import vq

from serjax import InputError, Recognizer
from serjax.core.batch import Batch
from serjax.experiments.config import load_training_config
from serjax.experiments.cross_validation import train
from serjax.inference.loading import load_adapted, load_system
from serjax.preparation.units import mfccs
from serjax.training.tasks.pretraining import PretrainingTask
from tests import recipes
from tests.recipes import utterance

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEYS = ("task=pretraining", "units.count=3", "units.width=8", "train.encoder_learning_rate=3e-3")


def pretrain(recipe, out, *keys, fold=None):
    masking = "model={time_mask: 0.5, time_mask_frames: 2, dropout: 0}"
    return train(load_training_config(recipe, [*KEYS, masking, "train.steps=40", *keys]), out, fold)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, tiny_recipe):
    folder = tmp_path_factory.mktemp("adapted")
    return folder, pretrain(tiny_recipe, folder)


def test_hidden_units_are_named_from_their_context(adapted):
    metrics = adapted[1]
    assert metrics["commonest_unit"] < 0.5 and metrics["unit_accuracy"] > 0.85


def test_units_can_come_from_a_layer(tiny_recipe, tmp_path):
    metrics = pretrain(tiny_recipe, tmp_path / "run", "units.layer=1", fold=1)
    assert metrics["unit_accuracy"] > metrics["commonest_unit"] + 0.1
    with pytest.raises(InputError, match="the encoder keeps 2 layers"):
        pretrain(tiny_recipe, tmp_path / "other", "units.layer=3")


def test_the_loss_is_the_papers_on_hidden_frames_alone(adapted):
    blueprint, variables = load_adapted(adapted[0] / "fold-1")
    values = np.random.default_rng(0).normal(0, 3, (1, 30, 16 + 39)).astype(np.float32)
    lengths, rows, key, ones = np.array([24]), np.array([0]), jax.random.key(1), np.ones(1)
    model = blueprint.module()
    batch = Batch(values, ones, lengths, lengths, ones)
    found = PretrainingTask(model).measure(variables, batch, rows, key)[0]["loss"]

    def encode(frames):
        def states(module):
            return module.encoder.contextualise(frames, lengths, rows).last_hidden_state

        options = {"rngs": {"dropout": key}, "mutable": "intermediates", "method": states}
        output, sown = model.apply(variables, **options)
        return np.float64(output[0]), sown["intermediates"]["encoder"]["time_mask"]["hidden"][0][0]

    states, hidden = encode(values[..., :16])
    assert 0 < hidden.sum() < 24 and not hidden[24:].any()
    np.testing.assert_array_equal(encode(values[..., :16] * ~hidden[:, None])[0], states)
    head, codebook = variables["params"]["head"], variables["codebook"]
    units = vq(values[0, :, 16:] / codebook["scales"], codebook["centres"])[0]
    projected = states @ head["Dense_0"]["kernel"] + head["Dense_0"]["bias"]
    cosines = 1 - scipy.spatial.distance.cdist(projected, head["embeddings"], "cosine")
    losses = -scipy.special.log_softmax(cosines / 0.1, axis=1)[np.arange(30), units]
    assert found[0] == pytest.approx(losses[hidden].mean(), rel=1e-4)


def test_mfccs_lie_on_the_encoders_frames():
    audio = np.zeros(8000, np.float32)
    audio[320 * 7 + 100 : 320 * 7 + 300] = utterance("angry")[:200]
    features = mfccs(audio, 24)
    assert features.shape == (24, 39) and features[:, 0].argmax() == 7


def test_each_fold_fine_tunes_its_own_adapted_encoder(adapted, tiny_recipe, tmp_path):
    assert recipes.train(tiny_recipe, tmp_path / "run", f"init={adapted[0]}", fold=2)["ua"] == 1
    used = load_system(tmp_path / "run" / "fold-2").variables["params"]["encoder"]
    own, other = (
        load_adapted(adapted[0] / x).variables["params"]["encoder"] for x in ("fold-2", "fold-1")
    )
    assert jax.tree.all(jax.tree.map(np.array_equal, used, own))
    assert not jax.tree.all(jax.tree.map(np.array_equal, used, other))
    with pytest.raises(InputError, match="was trained on"):
        recipes.train(tiny_recipe, tmp_path / "leak", f"init={adapted[0] / 'final'}")
    with pytest.raises(InputError, match="is an adapted encoder"):
        Recognizer.load(adapted[0])
