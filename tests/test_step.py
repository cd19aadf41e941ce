"""SGD shows a gradient's scale, which Adam would hide."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from serjax.core.batch import Batch
from serjax.models.heads import HeadConfig
from serjax.parallel.devices import deal, parallel_rows, replicate
from serjax.systems.encoders import load_pretrained
from serjax.systems.recognition import Blueprint, ModelConfig, System
from serjax.training.config import TrainConfig
from serjax.training.optimizer import make_optimizer
from serjax.training.step import TrainState, make_step
from serjax.training.tasks.emotion import EmotionTask
from tests.recipes import run_python

pytestmark = pytest.mark.usefixtures("quick_compiles")

SEED, STEP = 5, 3
# Four devices get three, three, one and none of the examples.
ROWS, EXAMPLES = 10, 7
SGD = TrainConfig(
    optimizer="sgd",
    learning_rate=1.0,
    encoder_learning_rate=1.0,
    weight_decay=0.0,
    clip_norm=None,
    schedule="constant",
    warmup=0.0,
)


def noisy_system(encoder, head, freeze):
    architecture, params = load_pretrained(str(encoder), depth=0.5)
    model = ModelConfig(
        freeze=freeze, dropout=0.2, attention_dropout=0.1, time_mask=0.3, time_mask_frames=2
    )
    blueprint = Blueprint(("a", "b", "c"), architecture, model, HeadConfig(kind=head, dropout=0.2))
    variables, random = blueprint.initialise(params, SEED), np.random.default_rng(0)
    # A classifier that starts at zero would pass no gradient to the encoder.
    variables["params"]["head"] = jax.tree.map(
        lambda x: random.normal(0, 0.3, x.shape).astype(np.float32), variables["params"]["head"]
    )
    return System.part(blueprint, variables)


def ragged_batch(*shape):
    random, real = np.random.default_rng(1), np.arange(ROWS) < EXAMPLES
    return Batch(
        inputs=random.normal(size=(ROWS, *shape)).astype(np.float32),
        gains=np.float32(real),
        lengths=np.int32(random.integers(shape[0] // 3, shape[0], ROWS) * real),
        labels=np.int32(random.integers(3, size=ROWS) * real),
        weights=np.float32(random.uniform(0.3, 3, ROWS) * real),
    )


def flat(tree):
    return traverse_util.flatten_dict(jax.device_get(tree), sep="/")


def update(system, batch, accumulation=1):
    """How one step changes each variable, and the step's loss."""
    optimizer, before = make_optimizer(SGD), system.trained
    step = make_step(EmotionTask(system.blueprint.module(), SGD), optimizer, SEED, accumulation)
    state = TrainState(np.int32(STEP), before, optimizer.init(before["params"]))
    state, metrics = step(replicate(state), batch)
    after = flat(state.variables)
    return {name: after[name] - x for name, x in flat(before).items()} | {"loss": metrics["loss"]}


def relative_error(found, expected, prefix):
    names = [name for name in expected if name.startswith(prefix)]
    found, expected = (np.concatenate([np.ravel(x[n]) for n in names]) for x in (found, expected))
    assert np.linalg.norm(expected) > 0.01
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_same(found, expected, prefixes):
    errors = {prefix: relative_error(found, expected, prefix) for prefix in prefixes}
    assert max(errors.values()) < 1e-5, errors


def unfrozen(encoder):
    return noisy_system(encoder, "attentive", "none"), ragged_batch(12_000)


@pytest.fixture(scope="module")
def on_four_devices(tiny_encoder, quick_compiles):
    assert jax.local_device_count() == 4
    return update(*unfrozen(tiny_encoder))


PARTS = ("params", "params/encoder/front", "params/encoder/time_mask", "params/head", "loss")


def test_one_device_makes_the_update_that_four_make(on_four_devices, tiny_encoder, tmp_path):
    job = run_python("-m", __name__, tiny_encoder, tmp_path / "update.npz", devices=1)
    assert job.returncode == 0, job.stderr
    assert_same(on_four_devices, np.load(tmp_path / "update.npz"), [*PARTS, "statistics"])


def test_the_update_is_the_gradient_of_the_weighted_mean_loss(on_four_devices, tiny_encoder):
    system, batch = unfrozen(tiny_encoder)
    inputs, _, lengths, labels, weights = (column[:EXAMPLES] for column in batch[:5])

    def loss(params):
        (logits, *_), _ = system.blueprint.module().apply(
            system.trained | {"params": params},
            inputs,
            lengths,
            (),
            np.arange(EXAMPLES),
            lambda sums: sums,
            method="classify",
            rngs={"dropout": jax.random.fold_in(jax.random.key(SEED), STEP)},
            mutable="statistics",
        )
        return -jnp.average(jax.nn.log_softmax(logits)[np.arange(EXAMPLES), labels], 0, weights)

    value, gradient = jax.jit(jax.value_and_grad(loss))(system.trained["params"])
    expected = {name: -x for name, x in flat({"params": gradient}).items()} | {"loss": value}
    assert_same(on_four_devices, expected, PARTS)


def test_accumulation_equals_one_large_batch(tiny_encoder):
    # Running statistics advance with each micro-batch, so this takes the head that has none.
    system, batch = noisy_system(tiny_encoder, "bilstm", "encoder"), ragged_batch(9, 16)
    assert_same(update(system, batch, 3), update(system, batch), ["params", "loss"])


def test_rows_come_back_from_the_devices_once_and_in_order():
    doubled = parallel_rows(lambda factor, rows: factor * rows)(np.int32(2), np.arange(13))
    assert doubled.tolist() == list(range(0, 26, 2))


def test_a_micro_batch_holds_neighbouring_rows_on_any_devices():
    dealt = deal(np.arange(1, 11), parts=2)
    assert [sorted(set(dealt[:, part].ravel()) - {0}) for part in range(2)] == [
        [1, 2, 3, 4, 5],
        [6, 7, 8, 9, 10],
    ]


if __name__ == "__main__":
    assert jax.local_device_count() == 1
    np.savez(sys.argv[2], **update(*unfrozen(sys.argv[1])))
