"""The loop on a task small enough to follow by hand: moving one number toward its targets."""

import contextlib
import dataclasses
import math
import resource

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from serjax.core.batch import Batch
from serjax.core.errors import InputError
from serjax.training.config import TrainConfig
from serjax.training.loop import Trainer
from serjax.training.optimizer import make_optimizer, schedule

pytestmark = pytest.mark.usefixtures("quick_compiles")

SGD = TrainConfig(
    steps=6,
    evaluations=3,
    optimizer="sgd",
    learning_rate=0.5,
    clip_norm=None,
    schedule="constant",
    warmup=0.0,
)


@dataclasses.dataclass
class Approach:
    noise: float = 0.0

    def measure(self, variables, batch, rows, key):
        targets = batch.inputs[:, 0] + self.noise * jax.random.normal(key)
        return {"loss": (variables["params"]["x"][0] - targets) ** 2 / 2}, {}


def start(size=1):
    return {"params": {"x": np.append(0, np.random.default_rng(0).random(size - 1)).astype("f4")}}


class Source:
    """Targets of 8, so that the first steps of `SGD` reach 4, 6, 7, 7.5 and so on."""

    def __init__(self, stop=None):
        self.stop, self.served = stop, []

    def __call__(self, steps):
        for step in steps:
            if step == self.stop:
                raise KeyboardInterrupt
            self.served.append(step)
            ones = np.ones(3, np.float32)
            yield Batch(8 * ones[:, None], ones, np.int32(ones), np.int32(ones), ones)


def position(variables):
    return float(variables["params"]["x"][0])


def nearness_to(goal):
    return lambda variables: {"loss": abs(position(variables) - goal), "ua": position(variables)}


def scalars(folder, name):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    return [(event.step, event.value) for event in events.Scalars(name)]


def test_without_validation_the_last_step_is_kept(tmp_path):
    fit = Trainer(Approach(), SGD, 0).fit(start(), Source(), tmp_path, steps=3)
    assert (fit.step, position(fit.variables)) == (3, pytest.approx(7))


@pytest.mark.parametrize(("monitor", "best", "last"), [("loss", 2, 4), ("ua", 6, 6)])
def test_training_stops_after_its_patience_and_keeps_the_best(tmp_path, monitor, best, last):
    config = dataclasses.replace(SGD, monitor=monitor, patience=1)
    trainer, source = Trainer(Approach(), config, 0), Source()
    for _ in range(2):  # resuming a fit that has stopped takes no further step
        fit = trainer.fit(start(), source, tmp_path, nearness_to(6.2))
        assert source.served == list(range(last))
        assert (fit.step, position(fit.variables)) == (best, pytest.approx(8 - 8 / 2**best))


def test_tensorboard_reads_each_step_once_even_after_an_interruption(tmp_path):
    trainer = Trainer(Approach(), SGD, 0)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(start(), Source(stop=3), tmp_path, nearness_to(8))
    trainer.fit(start(), Source(), tmp_path, nearness_to(8))
    expected = {
        "train/loss": [(step + 1, 32 / 4**step) for step in range(6)],
        "train/learning_rate": [(step + 1, 0.5) for step in range(6)],
        "validation/loss": [(2, 2), (4, 0.5), (6, 0.125)],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(scalars(tmp_path, name), values, rtol=1e-4)


@contextlib.contextmanager
def files_limited_to(size):
    """The system then fails any longer write, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_after_a_failed_write_the_fit_resumes_to_equal_an_unbroken_one(tmp_path, caplog):
    config = dataclasses.replace(SGD, optimizer="adamw", schedule="cosine", warmup=0.3)
    trainer, validate = Trainer(Approach(noise=5.0), config, 0), nearness_to(0)

    def fit(folder, source):
        return trainer.fit(start(size=200_000), source, tmp_path / folder, validate)

    unbroken = fit("unbroken", Source())
    with pytest.raises(KeyboardInterrupt):
        fit("broken", Source(stop=3))
    with pytest.raises(InputError, match=r"cannot write.*too large"), files_limited_to(300_000):
        fit("broken", Source())
    assert "Traceback" not in caplog.text
    resumed = fit("broken", source := Source())
    assert source.served == [2, 3, 4, 5]
    assert (resumed.step, resumed.history) == (2, unbroken.history)
    np.testing.assert_equal(resumed.variables, unbroken.variables)


def test_a_damaged_checkpoint_is_named(tmp_path):
    trainer = Trainer(Approach(), SGD, 0)
    trainer.fit(start(), Source(), tmp_path, steps=2)
    for file in (tmp_path / "checkpoints").rglob("*"):
        if file.is_file():
            file.write_bytes(b"")
    with pytest.raises(InputError, match="checkpoints: cannot read"):
        trainer.fit(start(), Source(), tmp_path)


def test_one_bad_batch_is_skipped_and_counted(tmp_path):
    def spoilt(steps):
        for step, batch in zip(steps, Source()(steps), strict=True):
            yield batch._replace(weights=batch.weights * np.float32(np.nan if step == 3 else 1))

    config = dataclasses.replace(SGD, steps=20, evaluations=1)
    fit = Trainer(Approach(), config, 0).fit(start(), spoilt, tmp_path)
    assert fit.history[0]["train/skipped_steps"] == 1
    assert np.isfinite(list(fit.history[0].values())).all()
    assert position(fit.variables) == pytest.approx(8, abs=1e-3)


def test_divergence_is_an_error(tmp_path):
    with pytest.raises(InputError, match="diverged by step 2"):
        config = dataclasses.replace(SGD, learning_rate=1e30)
        Trainer(Approach(), config, 0).fit(start(), Source(), tmp_path / "training")
    with pytest.raises(InputError, match="diverged by step 2"):
        Trainer(Approach(), SGD, 0).fit(start(), Source(), tmp_path, nearness_to(math.nan))


@pytest.mark.parametrize("steps", [1, 20, 1000])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("cosine", lambda done: (1 + np.cos(np.pi * done)) / 2),
        ("linear", lambda done: 1 - done),
        ("constant", np.ones_like),
    ],
)
def test_schedules_scale_with_the_steps(name, shape, steps):
    shares = jax.jit(schedule(TrainConfig(steps=steps, schedule=name, warmup=0.2)))(
        np.arange(steps)
    )
    ramp = steps // 5
    expected = [np.linspace(0, 1, ramp + 2)[1:-1], shape(np.arange(steps - ramp) / (steps - ramp))]
    np.testing.assert_allclose(shares, np.concatenate(expected), atol=1e-6)


def test_clipping_decay_and_the_encoders_own_rate():
    config = dataclasses.replace(SGD, encoder_learning_rate=0.1, weight_decay=0.2, clip_norm=1.0)
    params = {
        part: {"kernel": np.float32(2), "bias": np.float32(2)} for part in ("encoder", "head")
    }
    optimizer, gradient = make_optimizer(config), jax.tree.map(lambda x: 5 * x, params)
    updates, _ = jax.jit(optimizer.update)(gradient, optimizer.init(params), params)
    assert updates["head"] == pytest.approx({"kernel": -0.5 * 0.9, "bias": -0.5 * 0.5})
    assert updates["encoder"] == pytest.approx({"kernel": -0.1 * 0.9, "bias": -0.1 * 0.5})
