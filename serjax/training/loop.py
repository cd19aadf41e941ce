"""The one training loop: steps, validation, early stopping, checkpoints and TensorBoard."""

import contextlib
import copy
import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.errors import InputError
from serjax.core.progress import progress_bar
from serjax.parallel.devices import replicate
from serjax.runs.checkpoints import Checkpoints
from serjax.training.board import Board
from serjax.training.config import TrainConfig
from serjax.training.optimizer import make_optimizer, schedule
from serjax.training.step import Batch, Hook, Scalars, Task, TrainState, Variables, make_step

History = list[dict[str, float]]  # the step and the scalars of each evaluation
Losses = list[list[float]]  # the step and the training loss of each log

_LOGS_PER_FIT = 100
_MOST_SKIPPED = 0.1  # of the steps between two evaluations


@dataclasses.dataclass(frozen=True)
class Fit:
    variables: Variables  # of the best evaluation, or of the last step if nothing validated
    step: int
    history: History
    losses: Losses = dataclasses.field(default_factory=list)


class Trainer:
    """Compiles a task's step once, for any number of fits."""

    def __init__(
        self, task: Task, config: TrainConfig, seed: int, hook: Hook | None = None
    ) -> None:
        self._config, self._hook = config, hook
        self._optimizer = make_optimizer(config)
        self._step = make_step(task, self._optimizer, seed, config.accumulation)
        self._rate_share = jax.jit(schedule(config))

    def fit(
        self,
        variables: Variables,
        batches: Callable[[range], Iterator[Batch]],
        folder: Path,
        validate: Callable[[Variables], dict[str, float]] | None = None,
        steps: int | None = None,
    ) -> Fit:
        """Trains from `variables`, or from the checkpoint in `folder` if there is one.

        `batches` gives the batches of a range of steps. `steps` ends the schedule early.
        """
        last = steps or self._config.steps
        interval = math.ceil(self._config.steps / self._config.evaluations)
        with contextlib.closing(Checkpoints(folder / "checkpoints")) as checkpoints:
            state, best, history, losses = self._resume(
                checkpoints, variables, validate is not None
            )
            step = int(state.step)
            source, board = batches(range(step, last)), Board(folder / "tensorboard", step)
            with progress_bar("/".join(folder.parts[-2:]), last, step) as advance:
                while step < last and not self._out_of_patience(history):
                    stretch = range(step, step := min(step + interval, last))
                    state, scalars = self._train(state, source, stretch, board, advance, losses)
                    if validate:
                        scores = {
                            f"validation/{k}": v for k, v in validate(state.variables).items()
                        }
                        if not np.isfinite(list(scores.values())).all():
                            raise _diverged(step)
                        board.log(scores, step)
                        scalars |= scores
                    history.append({"step": step, **scalars})
                    if validate and self._best(history) == len(history) - 1:
                        best = jax.tree.map(np.array, state.variables)
                    notes = {"history": history, "losses": losses}
                    checkpoints.save(step, {"state": state, "best": best}, copy.deepcopy(notes))
        if not validate:
            return Fit(jax.device_get(state.variables), step, history, losses)
        return Fit(best, int(history[self._best(history)]["step"]), history, losses)

    def _resume(
        self, checkpoints: Checkpoints, variables: Variables, keep_best: bool
    ) -> tuple[TrainState, Any, History, Losses]:
        optimizer_state = jax.jit(self._optimizer.init)(variables["params"])
        fresh = {
            "state": TrainState(jax.numpy.int32(0), variables, optimizer_state),
            "best": jax.device_get(variables) if keep_best else None,
        }
        arrays, notes = checkpoints.restore(fresh, {"history": []})
        return replicate(arrays["state"]), arrays["best"], notes["history"], notes.get("losses", [])

    def _train(
        self,
        state: TrainState,
        source: Iterator[Batch],
        steps: range,
        board: Board,
        advance: Callable[[int], None],
        losses: Losses,
    ) -> tuple[TrainState, dict[str, float]]:
        """The state after `steps`, and their mean metrics. It adds to `losses`."""
        log_interval = math.ceil(self._config.steps / _LOGS_PER_FIT)
        metrics: list[Scalars] = []
        logged, clock = 0, time.perf_counter()
        for step in steps:
            state, latest = self._hooked_step(state, next(source), is_first=step == steps[0])
            # The host runs one step ahead and no more, which bounds the batches in memory.
            jax.block_until_ready(metrics[-1:])
            metrics.append(latest)
            advance(1)
            if (step + 1) % log_interval == 0 or step == steps[-1]:
                metrics[logged:] = jax.device_get(metrics[logged:])
                if len(metrics) - len(_taken(metrics)) > _MOST_SKIPPED * len(steps):
                    raise _diverged(step + 1)
                scalars = _mean(metrics[logged:])
                if "train/loss" in scalars:
                    losses.append([step + 1, scalars["train/loss"]])
                now = time.perf_counter()
                scalars["train/steps_per_second"] = (len(metrics) - logged) / (now - clock)
                share = float(self._rate_share(step))
                scalars["train/learning_rate"] = self._config.learning_rate * share
                board.log(scalars, step + 1)
                logged, clock = len(metrics), now
        return state, _mean(metrics)

    def _hooked_step(
        self, state: TrainState, batch: Batch, is_first: bool
    ) -> tuple[TrainState, Scalars]:
        if self._hook is None:
            return self._step(state, batch)
        if is_first:
            self._hook.reset()
        state, results = self._step(state, self._hook.feed(batch))
        self._hook.take({name: x for name, x in results.items() if x.ndim})
        return state, {name: x for name, x in results.items() if not x.ndim}

    def _best(self, history: History) -> int:
        """The index of the best evaluation. A tie goes to the later, longer-trained one."""
        sign = 1 if self._config.monitor == "loss" else -1
        costs = [sign * entry[f"validation/{self._config.monitor}"] for entry in history]
        return len(costs) - 1 - int(np.argmin(costs[::-1]))

    def _out_of_patience(self, history: History) -> bool:
        if not (self._config.patience and history and "validation/loss" in history[-1]):
            return False
        return len(history) - 1 - self._best(history) >= self._config.patience


def _taken(metrics: list[Scalars]) -> list[Scalars]:
    return [m for m in metrics if math.isfinite(m["gradient_norm"] + m["loss"])]


def _mean(metrics: list[Scalars]) -> dict[str, float]:
    taken = _taken(metrics)
    names = taken[0] if taken else ()
    means = {f"train/{name}": float(np.mean([m[name] for m in taken])) for name in names}
    return means | {"train/skipped_steps": len(metrics) - len(taken)}


def _diverged(step: int) -> InputError:
    return InputError(f"training diverged by step {step}: lower its learning rate")
