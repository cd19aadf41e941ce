"""CMGAN, its critic and its PESQ hook. tests/peers has its agreement with PyTorch."""

from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
import scipy.signal
import scipy.special

from serjax import enhance
from serjax.core.errors import InputError
from serjax.core.scenes import Scenes
from serjax.dsp.centred import centred_istft, centred_stft
from serjax.experiments import cross_validation
from serjax.experiments.config import load_training_config
from serjax.metrics.speech import speech_scores
from serjax.models.cmgan import Cmgan, CmganConfig, _spectrally_normed
from serjax.models.conformer import RelativeAttention
from serjax.runs.models import describe_model, load_trained
from serjax.training.tasks.cmgan import PesqHook
from tests.cmgan import random_generator
from tests.rooms import voice

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    path = tmp_path_factory.mktemp("cmgan") / "ckpt.safetensors"
    safetensors.numpy.save_file(random_generator(4, 1, 1), path)
    return path


def test_the_generator_has_the_published_size():
    inputs = np.zeros((1, 1, 400), np.float32), np.array([400]), None
    shapes = jax.eval_shape(Cmgan(CmganConfig()).init, jax.random.key(0), *inputs)["params"]
    assert round(sum(x.size for x in jax.tree.leaves(shapes)), -4) == 1_830_000


@pytest.mark.parametrize("hop", [100, 160])
def test_the_centred_transform_is_scipys_and_is_undone(hop):
    audio = np.float32(np.random.default_rng(0).normal(size=(1, 2000)))
    spectrum, valid = centred_stft(audio, np.array([1600]), hop)
    frames = {"window": "hamming", "nperseg": 400, "noverlap": 400 - hop, "boundary": "even"}
    theirs = scipy.signal.stft(audio[0, :1600], **frames)[2].T * 0.54 * 400
    np.testing.assert_allclose(spectrum[0, valid[0]], theirs, atol=1e-3)
    again = centred_istft(spectrum, valid, hop, 2000)
    np.testing.assert_allclose(again[0, :1600], audio[0, :1600], atol=1e-5)


def test_distances_beyond_the_table_share_its_ends():
    x, valid = (
        np.float32(np.random.default_rng(0).normal(size=(1, 1, 600, 2))),
        np.ones((1, 1, 600), bool),
    )
    ours, variables = RelativeAttention(1).init_with_output(jax.random.key(0), x, valid)
    p, steps = jax.tree.map(np.float64, variables["params"]), np.arange(600)
    query, (key, value) = (
        x[0, 0] @ p["query"]["kernel"],
        np.hsplit(x[0, 0] @ p["key_value"]["kernel"], 2),
    )
    table = p["distances"][np.clip(steps[:, None] - steps, -512, 512) + 512]
    weights = scipy.special.softmax((query[:, None] * (key + table)).sum(-1) / 2**0.5, axis=1)
    np.testing.assert_allclose(ours[0, 0], weights @ value @ p["output"]["kernel"], atol=1e-4)


def test_the_critics_kernels_have_unit_norm():
    kernel = np.float32(np.random.default_rng(0).normal(size=(4, 4, 2, 16)))
    assert np.linalg.norm(_spectrally_normed(kernel).reshape(-1, 16), 2) == pytest.approx(
        1, abs=0.03
    )


def test_one_microphone_is_enhanced_whatever_its_level_or_padding(published):
    from serjax.inference.loading import load_enhancer

    audio, model = voice(0, 0.5), load_enhancer(published)
    talker = enhance(audio, 16_000, model=published)
    unpadded = model.module(16_000).apply(
        model.variables, audio[None, None], np.array([8000]), None
    )
    assert np.abs(talker - audio).max() > 0.01
    np.testing.assert_allclose(talker, unpadded[0, 0], atol=2e-3 * np.abs(talker).max())
    both = enhance(np.stack([audio, voice(1, 0.5)]) * 1e-3, 16_000, model=published)
    np.testing.assert_allclose(both * 1e3, talker, atol=2e-3 * np.abs(talker).max())
    assert not enhance(np.zeros(8000), 16_000, model=published).any()


def test_another_file_is_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.zeros(1, np.float32)}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="not a checkpoint of CMGAN"):
        enhance(voice(0, 0.5), 16_000, model=tmp_path / "a.safetensors")


def test_the_hook_hands_each_estimates_pesq_to_a_later_step():
    clean = voice(0, 1.0)
    noisy = clean + np.float32(np.random.default_rng(0).normal(0, 0.01, len(clean)))
    hook, fed = PesqHook(rows=2, samples=20_000), []
    for step in range(5):
        fed.append(hook.feed(Scenes(None, None, None, None)).judged)
        signals = np.stack([[clean, noisy if step else clean], [0 * clean, noisy]])
        hook.take({"signals": signals, "lengths": np.full((2, 1), 16_000)})
    assert [x.lengths.tolist() for x in fed] == [[0, 0]] * 3 + [[16_000, 0]] * 2
    pesq = speech_scores(noisy, clean, 16_000, ["pesq_wb"])["pesq_wb"]
    assert [x.quality[0] for x in fed[3:]] == pytest.approx([1.04, (pesq - 1) / 3.5], abs=0.01)
    np.testing.assert_allclose(fed[4].signals[0, 1, :16_000], noisy, atol=1e-6)


def test_the_published_file_is_fine_tuned_with_a_critic(
    published, voice_records, noise_folder, tmp_path
):
    keys = [f"data.records={voice_records}", f"data.noise={noise_folder}", f"init={published}"]
    keys += ["cmgan.width=4", "cmgan.critic_width=2", "data.crop_seconds=0.4", "data.folds=3"]
    keys += ["train.steps=10", "train.batch_size=2", "rooms.count=2", "rooms.test_count=2"]
    config = load_training_config(
        Path("configs/cmgan_small.yaml"), [*keys, "train.learning_rate=0.03"]
    )
    cross_validation.train(config, tmp_path, fold=1)
    first, second = describe_model(tmp_path / "fold-1")["history"]
    assert second["train/loss"] - second["train/critic_loss"] < 0.8 * (
        first["train/loss"] - first["train/critic_loss"]
    )
    assert first["train/critic_loss"] > 0
    assert "critic" not in load_trained(tmp_path / "fold-1")["params"]
    assert np.isfinite(enhance(voice(0, 0.5), 16_000, model=tmp_path / "fold-1")).all()
