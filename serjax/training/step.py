"""The one training step, for every task."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.core.batch import Batch as Clips
from serjax.core.scenes import Scenes
from serjax.parallel.devices import deal, global_sum, parallel_step

Batch = Clips | Scenes
Variables = dict[str, Any]  # Flax collections: `params`, and any that a forward pass updates
Scalars = dict[str, Float[Array, ""]]


class Task(Protocol):
    def measure(
        self, variables: Variables, batch: Any, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[dict[str, Float[Array, " batch"]], Variables]:
        """Each example's `loss` and other metrics, and the collections that changed.

        `key` is the same on every device, and `rows` are positions in the global batch.
        Padding rows have zero weight, and must give finite values. A value with more axes than
        the batch's is no metric: it goes whole to the trainer's `Hook`.
        """


class Hook(Protocol):
    """Work on the host, between one step's outputs and a later step's batch."""

    def feed(self, batch: Any) -> Any: ...

    def take(self, outputs: dict[str, Any]) -> None: ...

    def reset(self) -> None:
        """Comes at each checkpoint, so that a resumed fit equals an unbroken one."""


class TrainState(NamedTuple):
    step: Int[Array, ""]
    variables: Variables
    optimizer: optax.OptState


Step = Callable[[TrainState, Batch], tuple[TrainState, Scalars]]


def make_step(
    task: Task, optimizer: optax.GradientTransformation, seed: int, accumulation: int = 1
) -> Step:
    """The loss is one sum over one total weight, so the layout on devices changes nothing."""

    def step(state: TrainState, dealt: tuple[Batch, Array]) -> tuple[TrainState, Scalars]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        params = state.variables["params"]
        total_weight = global_sum(dealt[0].weights.sum())

        def summed(x: Array, weights: Any, rows: Array) -> Array:
            if x.ndim == 1:
                return jnp.sum(x * weights) / total_weight
            count = dealt[1].size * jax.device_count()
            real = jnp.expand_dims(weights > 0, range(1, x.ndim))
            return jnp.zeros((count, *x.shape[1:])).at[rows].add(jnp.where(real, x, 0))

        def objective(params: Any, others: Variables, batch: Batch, rows: Array) -> Any:
            values, changed = task.measure(others | {"params": params}, batch, rows, key)
            sums = {name: summed(x, batch.weights, rows) for name, x in values.items()}
            return sums["loss"], (sums, others | changed)

        def differentiate(others: Variables, part: tuple[Batch, Array]) -> Any:
            gradient, (sums, others) = jax.grad(objective, has_aux=True)(params, others, *part)
            return others, (gradient, sums)

        others = {name: tree for name, tree in state.variables.items() if name != "params"}
        others, totals = _accumulate(differentiate, others, dealt)
        gradient, metrics = global_sum(totals)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = others | {"params": optax.apply_updates(params, updates)}
        metrics["gradient_norm"] = optax.tree.norm(gradient)
        # One bad batch must not end a long run, so its step changes nothing.
        usable = jnp.isfinite(metrics["gradient_norm"] + metrics["loss"])
        kept = optax.tree.where(usable, (variables, optimizer_state), state[1:])
        return TrainState(state.step + 1, *kept), metrics

    mapped = parallel_step(step)

    def take_step(state: TrainState, batch: Batch) -> tuple[TrainState, Scalars]:
        rows = np.arange(len(batch.weights), dtype=np.int32)
        return mapped(state, deal((batch, rows), accumulation))

    return take_step


def _accumulate(function: Callable[[Any, Any], Any], carry: Any, parts: Any) -> tuple[Any, Any]:
    """Like `lax.scan`, but it sums the outputs in place of stacking them."""
    first = jax.tree.map(lambda x: x[0], parts)
    if len(jax.tree.leaves(parts)[0]) == 1:
        return function(carry, first)

    def add(running: tuple[Any, Any], part: Any) -> tuple[tuple[Any, Any], None]:
        carry, output = function(running[0], part)
        return (carry, optax.tree.add(running[1], output)), None

    zeros = optax.tree.zeros_like(jax.eval_shape(function, carry, first)[1])
    return jax.lax.scan(add, (carry, zeros), parts)[0]
