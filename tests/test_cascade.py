import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

from serjax import dsp
from serjax.core.config import build, to_plain
from serjax.core.cue import Cue
from serjax.core.errors import InputError
from serjax.dsp import features
from serjax.models.cascade import Cascade, CascadeConfig, default_pairs
from serjax.models.tcn import Depthwise, MaskedBatchNorm, Stacks
from serjax.parallel.devices import AXIS, global_sum
from tests import formulas, rooms
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

TINY = CascadeConfig(width=64, hidden=8, blocks=1, wpe_stacks=1, shortcut=True)
SAMPLES = 12_000


def cue_for(audio, azimuth=40.0, microphones=3):
    batch, channels, samples = audio.shape
    positions = np.full((batch, channels, 3), np.nan, np.float32)
    positions[:, :microphones] = rooms.circle(microphones)
    azimuths = np.full((batch, dsp.frame_count(samples, 512, 256)), azimuth, np.float32)
    return Cue(positions, np.full(batch, microphones), azimuths)


def lengths_of(audio):
    return np.full(len(audio), audio.shape[2])


def size(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def standard(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


@functools.partial(jax.jit, static_argnums=0)
def enhance(config, variables, audio, lengths, cue):
    return Cascade(config).apply(variables, audio, lengths, cue)


@pytest.fixture(scope="module")
def talkers():
    voices = (rooms.voice(seed, SAMPLES / rooms.RATE) for seed in (0, 1))
    return [rooms.heard(v, 3, at, order=2) for v, at in zip(voices, (40, 170), strict=True)]


@pytest.fixture(scope="module")
def mixture(talkers):
    return rooms.with_hiss(sum(talkers), -30)[None]


@pytest.fixture(scope="module")
def variables(mixture):
    key = jax.random.key(0, impl="rbg")  # which compiles much faster than the default
    return jax.jit(Cascade(TINY).init)(key, mixture, lengths_of(mixture), cue_for(mixture))


def test_features_match_their_formulas():
    rng = np.random.default_rng(0)
    spectrum = 1e-4 * rng.standard_normal((9, 3, 12, 2)) @ [1, 1j]
    positions, azimuths = rng.uniform(-0.1, 0.1, (3, 3)), rng.uniform(0, 360, 12)
    spectrum[..., 10:] = azimuths[0] = np.nan

    @jax.jit
    def extract(x, pairs, lengths):
        return (
            features.log_power(x, lengths),
            features.phase_differences(x, pairs, lengths),
            features.angle_feature(x, pairs, positions[None], azimuths[None], 16_000, lengths),
        )

    found = extract(spectrum[None], np.array([[(0, 2), (2, 1), (0, 0)]]), np.array([10]))
    power, phases, angle = (np.asarray(x[0]) for x in found)
    phase, radians = np.angle(spectrum[..., :10]), np.radians(azimuths[:10])
    observed = phase[:, [0, 2]] - phase[:, [2, 1]]
    nearer = (positions[[0, 2], :2] - positions[[2, 1], :2]) @ [np.cos(radians), np.sin(radians)]
    expected = 2 * np.pi * np.fft.rfftfreq(16, 1 / 16_000)[:, None, None] * nearer / 343
    fit = np.cos(observed - expected).sum(axis=1)

    close = functools.partial(np.testing.assert_allclose, atol=1e-4)
    close(power[..., :10], standard(np.log(np.abs(spectrum[..., :10]) ** 2), 0))
    close(phases[:, :2, :10], np.cos(observed))
    close(angle[:, 1:10], standard(fit[:, 1:], 1))
    for empty in (power[..., 10:], phases[..., 10:], phases[:, 2], angle[:, [0, 10, 11]]):
        assert not empty.any()


def test_batch_norm_and_its_gradient_span_the_valid_frames_of_all_devices():
    rng = np.random.default_rng(0)
    x, weights, direction = rng.normal(1, 2, (3, 2, 2, 5, 3))
    valid = np.arange(5) < np.array([[5, 2], [0, 3]])[..., None]
    norm = MaskedBatchNorm(global_sum)
    state = jax.jit(norm.init)(jax.random.key(0), x[0], valid[0])

    def objective(x, valid, weights):
        y, changed = norm.apply(state, x, valid, mutable="statistics")
        _, changed = norm.apply(state | changed, x + 2, valid, mutable="statistics")
        return (y * weights).sum(), (y, changed["statistics"])

    padded = np.where(valid[..., None], x, np.nan)
    gradient, (y, running) = jax.device_get(
        jax.pmap(jax.grad(objective, has_aux=True), AXIS)(padded, valid, weights)
    )
    np.testing.assert_allclose(y[valid], standard(x[valid], 0), atol=1e-5)
    assert not y[~valid].any()
    np.testing.assert_allclose(running["mean"][1], x[valid].mean(0) + 1, atol=1e-5)
    np.testing.assert_allclose(running["variance"][1], x[valid].var(0), rtol=1e-5)
    slope = formulas.slope(lambda x: (standard(x[valid], 0) * weights[valid]).sum(), x, direction)
    assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-4)

    state["statistics"] = jax.tree.map(lambda x: x[0], running)
    later = jax.jit(MaskedBatchNorm(None).apply)(state, x[0] + 1, valid[0])
    np.testing.assert_allclose(later[0], y[0, 0], atol=1e-5)


@pytest.mark.parametrize("dilation", [2, 16])
def test_depthwise_is_a_dilated_convolution(dilation):
    x, taps = np.random.default_rng(0).standard_normal((1, 9, 1)), np.zeros(2 * dilation + 1)
    taps[::dilation] = 1, -2, 3
    params = {"kernel": taps[::dilation, None], "bias": np.ones(1)}
    found = jax.jit(Depthwise(dilation).apply)({"params": params}, x)
    expected = scipy.ndimage.correlate1d(x, taps, axis=1, mode="constant") + 1
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_defaults_have_the_published_sizes():
    audio = np.zeros((1, 15, 512), np.float32)
    inputs = audio, lengths_of(audio), cue_for(audio, microphones=15)
    params = jax.eval_shape(Cascade(CascadeConfig()).init, jax.random.key(0), *inputs)["params"]
    block, mask = 267_010, 2 * 257 * 257
    assert size(params["mvdr"]["shared"]["block_7"]) == block
    assert size(params["mvdr"]) == 2828 * 256 + 24 * block + 2 * mask
    assert size(params["wpe"]) == 258 * 256 + 32 * block + mask
    for path, leaf in jax.tree.leaves_with_path(params):
        assert (path[-1].key == "kernel") == (leaf.ndim == 2)


def test_bfloat16_and_remat_keep_the_parameters_and_nearly_the_result():
    x, valid = np.random.default_rng(0).standard_normal((2, 9, 4)), np.ones((2, 9), bool)
    exact, lean = Stacks(1, 1, 8), Stacks(1, 1, 8, "bfloat16", remat=True)
    state = jax.jit(lambda key: lean.init(key, x, valid, None))(jax.random.key(0, impl="rbg"))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state)} == {"float32"}

    def branch(model):
        return model.apply(state, x, valid, lambda sums: sums, mutable="statistics")[0] - x

    assert 25 < agreement_db(*jax.device_get(jax.jit(lambda: (branch(lean), branch(exact)))())) < 80


def test_untrained_dereverberation_is_plain_wpe(variables, mixture):
    config = dataclasses.replace(TINY, stages=("wpe",))
    found = enhance(config, variables, mixture, lengths_of(mixture), cue_for(mixture))
    plain = formulas.wpe(np.asarray(dsp.stft(mixture[0])), taps=2, delay=2, iterations=1)
    assert agreement_db(np.asarray(found)[0], np.asarray(dsp.istft(plain, SAMPLES))[:1]) > 30


@pytest.mark.parametrize(
    "config", [TINY, dataclasses.replace(TINY, stages=("mvdr",), shortcut=False)]
)
def test_the_untrained_beam_turns_with_the_cue(variables, talkers, mixture, config):
    def first_over_second(azimuth):
        beam = enhance(config, variables, mixture, lengths_of(mixture), cue_for(mixture, azimuth))
        return rooms.level_db(*(np.asarray(beam)[0, 0] @ talker[0] for talker in talkers))

    assert first_over_second(40) - first_over_second(170) > 6


def test_padding_gain_and_other_rows_change_nothing(variables, mixture):
    alone = np.asarray(enhance(TINY, variables, mixture, lengths_of(mixture), cue_for(mixture)))
    gains = np.array([1e-4, 32768, 0], np.float32)
    batch = np.full((3, 4, SAMPLES + 700), np.nan, np.float32)
    batch[:, :3, :SAMPLES] = gains[:, None, None] * mixture
    found = np.asarray(enhance(TINY, variables, batch, np.full(3, SAMPLES), cue_for(batch)))
    for row in range(2):
        assert agreement_db(found[row, :, :SAMPLES] / gains[row], alone[0]) > 60
    assert not found[2].any()
    assert not found[..., SAMPLES:].any()


def test_every_weight_learns_and_nothing_degenerate_breaks_the_gradient(variables, mixture):
    audio = np.repeat(mixture[..., 4000:7000], 4, axis=0)
    audio[1], audio[2] = 0, np.nan
    lengths, cue = np.array([3000, 3000, 0, 2000]), cue_for(audio)
    cue.azimuths[3] = cue.positions[3] = np.nan

    @jax.jit
    @jax.value_and_grad
    def measure(params):
        state = variables | {"params": params}
        beam, _ = Cascade(TINY).apply(state, audio, lengths, cue, lambda x: x, mutable="statistics")
        return jnp.square(beam - audio[0, 0]).sum()

    def with_masks(value):
        def fill(path, leaf):
            if not path[1].key.endswith("mask"):
                return leaf
            is_offset = (path[2].key, path[3].key) == ("real", "bias")
            return np.full(leaf.shape, (value - 1) * is_offset, np.float32)

        return jax.tree.map_with_path(fill, params)

    params = jax.device_get(variables["params"])
    results = [jax.tree.leaves(measure(each)) for each in (params, with_masks(0), with_masks(1))]
    assert all(np.isfinite(leaf).all() for leaves in results for leaf in leaves)
    assert all(np.asarray(leaf).any() for leaf in results[0])


@pytest.mark.parametrize("microphones", [2, 4, 6, 8, 16])
def test_default_pairs_are_distinct_and_fit_the_array(microphones):
    pairs = default_pairs(microphones)
    assert len(pairs) == 9
    assert len(set(pairs) - {(0, 0)}) == min(9, microphones * (microphones - 1) // 2)
    assert np.max(pairs) == microphones - 1


def test_the_config_reads_text_and_its_own_plain_form():
    config = build(CascadeConfig, {"stages": "wpe, mvdr", "pairs": [["0", "2"]]}, "test")
    assert config == CascadeConfig(pairs=((0, 2),))
    assert build(CascadeConfig, to_plain(config), "test") == config


@pytest.mark.parametrize(
    "values",
    [{"stages": "wpe,wpe"}, {"stages": []}, {"stages": "gev"}, {"pairs": [[1, 1]]}, {"pairs": []}],
)
def test_a_senseless_config_is_refused(values):
    with pytest.raises(InputError, match=next(iter(values))):
        build(CascadeConfig, values, "test")


def test_a_pair_beyond_the_array_is_refused(mixture):
    model = Cascade(CascadeConfig(stages=("mvdr",), pairs=((0, 3),)))
    with pytest.raises(ValueError, match="microphone 3"):
        jax.eval_shape(model.init, jax.random.key(0), mixture, np.array([9]), cue_for(mixture))
