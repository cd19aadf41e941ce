"""The heads, alone and on top of the encoder."""

import jax
import numpy as np
import pytest

from serjax import load_encoder
from serjax.models.emotion import EmotionModel, normalize_waveform
from serjax.models.encoder import EncoderOutput
from serjax.models.heads import HEADS, HeadConfig, RunningStandardiser
from tests.checkpoints import write_tiny_checkpoint
from tests.sounds import babble


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return load_encoder(write_tiny_checkpoint(tmp_path_factory.mktemp("tiny")))


def assemble(encoder, kind, freeze):
    """A head's first weights are zero in places, and would give any clip the same logits."""
    module, params = encoder
    model = EmotionModel(module, HEADS[kind](HeadConfig(kind), 4), freeze)
    inputs = np.zeros((1, 400), np.float32), np.array([400])
    shapes, rng = jax.eval_shape(model.init, jax.random.key(0), *inputs), np.random.default_rng(0)
    variables = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), shapes)
    head = jax.tree.map(lambda x: rng.normal(0, 0.2, x.shape), shapes["params"]["head"])
    return model, variables | {"params": {"encoder": params, "head": head}}


@pytest.mark.parametrize(
    ("kind", "freeze"),
    [("attentive", "encoder"), ("attentive", "none"), ("linear", "encoder"), ("bilstm", "front")],
)
def test_logits_ignore_padding_and_neighbours(encoder, kind, freeze):
    model, variables = assemble(encoder, kind, freeze)
    clip, lengths = babble(0, 1) + 0.01, np.array([160_000, 16_000, 16_000, 16_000, 1, 399, 400, 0])
    batch = np.full((len(lengths), 160_000), np.nan, np.float32)
    batch[0], batch[1], batch[2] = 100 * babble(1, 10), 0, 1e30
    batch[1:4, :16_000] = clip
    for row in range(4, 7):
        batch[row, : lengths[row]] = clip[-lengths[row] :]

    apply = jax.jit(lambda *inputs: model.apply(*inputs).logits)
    (alone,) = np.asarray(apply(variables, clip[None], lengths[1:2]))
    together = np.asarray(apply(variables, batch, lengths))
    assert np.isfinite(together).all()
    # A frozen stage's features are float16, where a value can round the other way.
    tolerance = 1e-5 if freeze == "none" else 2e-4
    np.testing.assert_allclose(together[1:4], [alone] * 3, atol=tolerance)
    assert np.abs(together[0] - alone).max() > 20 * tolerance


@pytest.mark.parametrize("gain", [1e-4, 1, 32768])
def test_waveforms_are_normalised_over_their_own_samples(gain):
    clip = gain * (babble(0).astype(float) + 0.3)
    padded = np.pad(clip, (0, 100), constant_values=np.nan)[None]
    (normalised,) = jax.jit(normalize_waveform)(padded, np.array([len(clip)]))
    expected = (clip - clip.mean()) / clip.std()
    np.testing.assert_allclose(normalised, np.pad(expected, (0, 100)), atol=1e-5)


def test_segments_hold_the_moments_of_their_frames():
    states = np.random.default_rng(0).normal(size=(2, 1, 40, 6))
    head = HEADS["attentive"](HeadConfig(segment_frames=16), 4)
    encoded = EncoderOutput(states[-1], tuple(states), np.array([22]))
    moments, counts = jax.device_get(jax.jit(head.summarise)(encoded))

    frames = states[:, 0, :22]
    frames = (frames - frames.mean(-1, keepdims=True)) / frames.std(-1, keepdims=True)
    expected = [(half.mean(1), half.std(1)) for half in np.split(frames, 2, axis=1)]
    assert counts.tolist() == [2]
    np.testing.assert_allclose(moments[0, :2], expected, atol=1e-3)


def test_running_statistics_are_those_of_all_real_rows_so_far():
    rng, module = np.random.default_rng(0), RunningStandardiser()
    batches = rng.normal(size=(3, 5, 4)) + np.arange(3)[:, None, None]
    batches[:, -1], lengths = np.nan, np.array([1, 1, 1, 1, 0])

    @jax.jit
    def update(variables, x):
        return module.apply(variables, x, lengths, lambda tree: tree, mutable="statistics")[1]

    variables = {}
    for x in batches:
        variables = update(variables, x)
    real = batches[:, :-1].reshape(-1, 4)
    np.testing.assert_allclose(variables["statistics"]["mean"], real.mean(0), rtol=1e-5)
    np.testing.assert_allclose(variables["statistics"]["variance"], real.var(0), rtol=1e-5)
