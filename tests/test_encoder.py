"""The encoder against its formulas in float64, and the promises that it makes about batches."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

from serjax import load_encoder
from serjax.models.hubert import FlaxHubert, HubertConfig
from serjax.models.noise import Dropout, TimeMask
from serjax.models.positions import convolve_by_blocks, convolve_directly
from serjax.models.transformer import BlockConfig, Execution
from serjax.models.waveform_front import FrontConfig, encode_by_phases, encode_directly
from tests.checkpoints import LARGE_STYLE, TINY, random_tensors, write_tiny_checkpoint
from tests.sounds import babble

STYLES = {"base": TINY, "large": TINY | LARGE_STYLE}
LENGTHS = np.array([16_000, 4321, 1, 399, 400, 720])
FRAMES = [49, 13, 1, 1, 1, 2]
ROWS = np.arange(len(LENGTHS))
KEY = jax.random.key(0)
NOISY = {"dropout": 0.1, "attention_dropout": 0.1, "layer_drop": 0.1, "time_mask": 0.5}


def error(estimate, reference):
    estimate, reference = np.asarray(estimate, float), np.asarray(reference, float)
    assert estimate.shape == reference.shape
    return np.linalg.norm(estimate - reference) / np.linalg.norm(reference)


def assert_trees_close(tree, reference, tolerance):
    """Each leaf is held to its own size, unless it is zero but for rounding, as a key bias's is."""
    floor = 1e-2 * max(np.linalg.norm(leaf) for leaf in jax.tree.leaves(reference))

    def check(path, leaf, expected):
        assert leaf.shape == expected.shape, path
        size = max(np.linalg.norm(expected), floor)
        assert np.linalg.norm(np.asarray(leaf) - expected) < tolerance * size, path

    jax.tree.map_with_path(check, tree, reference)


def batch(padding=0.0):
    clips = np.stack([5 * babble(seed, 1) + 0.1 for seed in ROWS])
    return np.where(np.arange(16_000) < LENGTHS[:, None], clips, padding).astype(np.float32)


def formula(settings, clip):
    """The hidden states and then the last one, from the checkpoint's tensors, in float64."""
    tensors = {name: tensor.astype(float) for name, tensor in random_tensors(settings).items()}
    pre_norm = settings["do_stable_layer_norm"]

    def gelu(x):
        return x * scipy.special.ndtr(x)

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name, axis=1):
        x = (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def convolve(x, kernel, stride=1):
        return np.einsum(
            "tik,oik->to", sliding_window_view(x, kernel.shape[2], 0)[::stride], kernel
        )

    def attention(x, layer):
        query, key, value = (
            linear(x, f"{layer}.attention.{name}_proj").reshape(len(x), 2, 8) for name in "qkv"
        )
        weights = scipy.special.softmax(np.einsum("thd,shd->hts", query, key) / 8**0.5, axis=2)
        mixed = np.einsum("hts,shd->thd", weights, value).reshape(x.shape)
        return linear(mixed, f"{layer}.attention.out_proj")

    def mlp(x, layer):
        hidden = gelu(linear(x, f"{layer}.feed_forward.intermediate_dense"))
        return linear(hidden, f"{layer}.feed_forward.output_dense")

    x = np.pad(clip.astype(float), (0, max(400 - len(clip), 0)))[:, None]
    for index, stride in enumerate(settings["conv_stride"]):
        layer = f"feature_extractor.conv_layers.{index}"
        x = convolve(x, tensors[f"{layer}.conv.weight"], stride)
        x += tensors.get(f"{layer}.conv.bias", 0)
        if f"{layer}.layer_norm.weight" in tensors:
            x = norm(x, f"{layer}.layer_norm", int(settings["feat_extract_norm"] == "layer"))
        x = gelu(x)
    x = linear(norm(x, "feature_projection.layer_norm"), "feature_projection.projection")

    gain, kernel, bias = (
        tensors[f"encoder.pos_conv_embed.conv.{name}"] for name in ("weight_g", "weight_v", "bias")
    )
    kernel = gain * kernel / np.linalg.norm(kernel, axis=(0, 1))
    groups = map(convolve, np.hsplit(np.pad(x, ((4, 4), (0, 0))), 2), np.split(kernel, 2))
    x = x + gelu(np.hstack(list(groups))[:-1] + bias)

    states = [x := x if pre_norm else norm(x, "encoder.layer_norm")]
    for layer in ("encoder.layers.0", "encoder.layers.1"):
        for branch, name in ((attention, "layer_norm"), (mlp, "final_layer_norm")):
            if pre_norm:
                x = x + branch(norm(x, f"{layer}.{name}"), layer)
            else:
                x = norm(x + branch(x, layer), f"{layer}.{name}")
        states.append(x)
    return [*states, norm(x, "encoder.layer_norm") if pre_norm else x]


def assert_follows_formula(output, style, tolerance=1e-5):
    assert output.lengths.tolist() == FRAMES
    states = np.array([*output.hidden_states, output.last_hidden_state], float)
    for row, clip in enumerate(batch()):
        for index, expected in enumerate(formula(STYLES[style], clip[: LENGTHS[row]])):
            assert error(states[index, row, : FRAMES[row]], expected) < tolerance, (row, index)
        assert not states[:, row, FRAMES[row] :].any()


@dataclasses.dataclass
class Encoder:
    style: str
    module: FlaxHubert
    params: dict

    def running(self, **execution):
        return dataclasses.replace(self, module=self.module.clone(execution=Execution(**execution)))

    @functools.cached_property
    def jitted(self):
        return jax.jit(lambda *inputs, **options: self.module.apply(*inputs, **options))

    def __call__(self, *inputs, key=KEY):
        return jax.device_get(self.jitted({"params": self.params}, *inputs, rngs={"dropout": key}))

    def gradients(self):
        """Of a loss in training, with NaN in the padding."""
        weights = np.random.default_rng(0).normal(size=(len(ROWS), 49, 16))

        def loss(params, waveform):
            inputs = {"params": params}, waveform, LENGTHS, ROWS
            output = self.module.apply(*inputs, rngs={"dropout": KEY})
            return jnp.sum(output.last_hidden_state * weights)

        return jax.device_get(jax.jit(jax.grad(loss))(self.params, batch(np.nan)))


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    folders = {
        style: write_tiny_checkpoint(tmp_path_factory.mktemp(style), **settings)
        for style, settings in STYLES.items()
    }
    return {style: Encoder(style, *load_encoder(path, **NOISY)) for style, path in folders.items()}


@pytest.fixture(params=STYLES)
def encoder(request, encoders):
    return encoders[request.param]


@pytest.fixture(scope="module")
def gradients(encoders):
    return encoders["base"].gradients()


def choose_accelerator_paths(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.mark.parametrize("padding", [0, 1e30, np.nan])
def test_each_clip_of_a_batch_follows_the_formula_whatever_pads_it(encoder, padding):
    assert_follows_formula(encoder(batch(padding), LENGTHS), encoder.style)


@pytest.mark.parametrize("row", [1, 2], ids=["4321 samples", "1 sample"])
def test_a_clip_alone_equals_the_clip_beside_a_long_one(encoder, row):
    alone = encoder(batch()[row : row + 1, : LENGTHS[row]])
    together = encoder(batch(np.nan), LENGTHS)
    assert alone.lengths.tolist() == [FRAMES[row]]
    assert error(together.last_hidden_state[row, : FRAMES[row]], alone.last_hidden_state[0]) < 1e-5


def test_the_accelerator_paths_follow_the_formula(encoder, monkeypatch):
    def convolutions(encoder):
        program = encoder.jitted.lower({"params": encoder.params}, batch(), LENGTHS)
        return program.as_text().count("stablehlo.convolution")

    assert convolutions(encoder.running()) == 0
    choose_accelerator_paths(monkeypatch)
    encoder = encoder.running()
    assert convolutions(encoder) == 3
    assert_follows_formula(encoder(batch(np.nan), LENGTHS), encoder.style)


def test_gradients_reach_every_parameter_despite_nan_in_the_padding(gradients):
    for path, gradient in jax.tree.leaves_with_path(gradients):
        assert np.isfinite(gradient).all(), path
        assert gradient.any() or "key" in str(path), path  # the softmax ignores a key's bias


def test_the_accelerator_paths_give_the_same_gradients(encoders, gradients, monkeypatch):
    choose_accelerator_paths(monkeypatch)
    assert_trees_close(encoders["base"].gradients(), gradients, 1e-4)


def test_rematerialisation_gives_the_same_gradients(encoders, gradients):
    assert_trees_close(encoders["base"].running(remat=True, **NOISY).gradients(), gradients, 1e-4)


def test_bfloat16_stays_close(encoder):
    output = encoder.running(dtype="bfloat16")(batch(np.nan), LENGTHS)
    assert output.last_hidden_state.dtype == jnp.bfloat16
    assert error(output.hidden_states, encoder(batch(), LENGTHS).hidden_states) < 0.02
    # Some clips are one frame of 16 values, too few for the rounding to average out.
    assert_follows_formula(output, encoder.style, tolerance=0.1)


def test_bfloat16_keeps_parameters_and_gradients_in_float32(encoders):
    module = encoders["base"].running(dtype="bfloat16").module

    def loss(variables):
        return module.apply(variables, batch()).last_hidden_state.astype(jnp.float32).sum()

    variables = jax.eval_shape(module.init, KEY, batch())
    leaves = jax.tree.leaves([variables, jax.eval_shape(jax.grad(loss), variables)])
    assert {leaf.dtype.name for leaf in leaves} == {"float32"}


def values_and_gradients(function, *inputs):
    def run(*inputs):
        values, pull_back = jax.vjp(function, *inputs)
        return values, pull_back(jnp.cos(jnp.arange(values.size)).reshape(values.shape))

    return jax.device_get(jax.jit(run)(*inputs))


@pytest.mark.parametrize(
    ("kernels", "strides", "norm"),
    [((10, 3, 3, 2), (5, 2, 2, 2), "group"), ((7, 5, 3), (4, 3, 2), "layer")],
)
def test_the_front_by_phases_equals_plain_convolutions(kernels, strides, norm):
    config, rng = FrontConfig((8,) * len(kernels), kernels, strides, norm), np.random.default_rng(0)
    layers = [
        {"kernel": rng.normal(0, 0.3, (taps, 8 if index else 1, 8)), "bias": rng.normal(size=8)}
        | {"norm_scale": rng.normal(1, 0.1, 8), "norm_bias": rng.normal(size=8)}
        for index, taps in enumerate(kernels)
    ]
    waveform = rng.normal(size=config.window + 9 * config.hop)  # the last frame only just fits

    def run(encode):
        return values_and_gradients(
            lambda x, layers: encode(x, jnp.array(len(x)), layers, config, jnp.float32),
            waveform,
            layers,
        )

    (values, gradients), (expected, expected_gradients) = map(
        run, (encode_by_phases, encode_directly)
    )
    assert len(values) == 10
    assert error(values, expected) < 1e-5
    assert_trees_close(gradients, expected_gradients, 1e-4)


@pytest.mark.parametrize(("time", "taps"), [(1, 8), (20, 7), (257, 128)])
def test_positions_by_blocks_equal_a_plain_convolution(time, taps):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape) for shape in ((2, time, 6), (taps, 2, 3, 3), taps)]
    values, gradients = values_and_gradients(convolve_by_blocks, *inputs)
    expected, expected_gradients = values_and_gradients(convolve_directly, *inputs)
    assert error(values, expected) < 1e-5
    assert_trees_close(gradients, expected_gradients, 1e-4)


def test_training_draws_follow_the_row_and_the_key(encoders):
    encoder = encoders["base"]

    def train(order, rows, **options):
        return encoder(batch(np.nan)[order], LENGTHS[order], rows, **options).last_hidden_state

    whole = train(ROWS, ROWS)
    assert np.isfinite(whole).all()  # of 1, 399 and 400 samples too
    np.testing.assert_allclose(train(ROWS[::-1], ROWS[::-1])[::-1], whole, atol=1e-5)
    np.testing.assert_allclose(train(ROWS[1:3], ROWS[1:3]), whole[1:3], atol=1e-5)
    assert error(train(ROWS, ROWS + 6)[0], whole[0]) > 0.1
    assert error(train(ROWS, ROWS, key=jax.random.key(1))[0], whole[0]) > 0.1


def test_dropout_has_its_rate_and_keeps_the_mean():
    drop = jax.jit(lambda x, rows: Dropout(0.25).apply({}, x, rows, rngs={"dropout": KEY}))
    output = np.asarray(drop(np.ones((4, 101, 199)), np.arange(4))).reshape(4, -1)
    np.testing.assert_allclose(np.unique(output), [0, 4 / 3], rtol=1e-6)
    np.testing.assert_allclose((output == 0).mean(1), 0.25, atol=0.01)
    # Rows are independent, and so are the two values that each hash decides.
    halves = np.concatenate([output[:, :10_049], output[:, 10_050:]])
    np.testing.assert_allclose(np.corrcoef(halves), np.eye(8), atol=0.04)


def test_time_masks_have_their_share_and_fit_inside_the_clip():
    lengths = np.array([1000] * 100 + [30] * 100 + [9] * 100)
    mask = jax.jit(TimeMask(share=0.2, span=10).apply)
    inputs = np.zeros((300, 1000, 1)), lengths, np.arange(300)
    output = mask({"params": {"embedding": np.ones(1)}}, *inputs, rngs={"dropout": KEY})
    hidden = np.asarray(output)[..., 0]

    # Spans may overlap: a frame stays if none starts on it or on the nine before it.
    assert hidden[:100].mean() == pytest.approx(1 - (1 - 0.02) ** 10, abs=0.012)
    edges = np.flatnonzero(np.diff(hidden, prepend=0, append=0))
    assert (edges[1::2] - edges[::2]).min() == 10
    assert hidden[100:200, :30].any()
    assert not hidden[100:200, 30:].any()
    assert not hidden[200:].any()


def test_layer_drop_has_its_rate_and_is_shared_by_the_batch(encoders):
    encoder = encoders["base"].running(layer_drop=0.3, dropout=0, time_mask=0)
    inputs, skipped = (batch()[:2, :400], LENGTHS[[4, 4]], ROWS[:2]), []
    for seed in range(300):
        states = np.array(encoder(*inputs, key=jax.random.key(seed)).hidden_states)
        skipped.append((states[1:] == states[:-1]).all(axis=(2, 3)))
    first, second = np.transpose(skipped)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first.mean(1), 0.3, atol=0.07)
    assert first.all(0).mean() == pytest.approx(0.09, abs=0.05)


LARGE = HubertConfig(
    FrontConfig(norm="layer", bias=True), BlockConfig(1024, 16, 4096, pre_norm=True), layers=24
)


# The counts are those of transformers' HubertModel at the sizes of the published checkpoints.
@pytest.mark.parametrize(
    ("config", "count", "states", "width"),
    [(HubertConfig(), 94_371_712, 13, 768), (LARGE, 315_438_720, 25, 1024)],
    ids=["base", "large"],
)
def test_the_published_sizes(config, count, states, width):
    waveform = jax.ShapeDtypeStruct((2, 64_000), jnp.float32)
    output, variables = jax.eval_shape(FlaxHubert(config).init_with_output, KEY, waveform)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables)) == count
    assert [state.shape for state in output.hidden_states] == [(2, 199, width)] * states
    assert (config.front.window, config.front.hop) == (400, 320)
