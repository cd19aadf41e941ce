"""The optimiser and its schedule."""

from typing import Any

import jax
import optax

from serjax.training.config import TrainConfig


def schedule(config: TrainConfig) -> optax.Schedule:
    """The share of the full learning rate at each step."""
    warmup = int(config.warmup * config.steps)
    after = {
        "cosine": optax.cosine_decay_schedule(1.0, config.steps - warmup),
        "linear": optax.linear_schedule(1.0, 0.0, config.steps - warmup),
        "constant": optax.constant_schedule(1.0),
    }[config.schedule]
    # The ramp starts above zero, so that no step is wasted.
    return optax.join_schedules([lambda step: (step + 1) / (warmup + 1), after], [warmup])


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """The encoders and some other parts have their own learning rates. Only kernels decay."""
    share = schedule(config)
    rates = {"encoder": config.encoder_learning_rate, "other": config.learning_rate}
    for name in ("text", "fusion", "critic", "frontend"):
        if rate := getattr(config, f"{name}_learning_rate"):
            rates[name] = rate

    def descend(name: str) -> optax.GradientTransformation:
        first = config.unfreeze * config.steps if name in ("encoder", "frontend") else 0
        return optax.scale_by_learning_rate(
            lambda step: rates[name] * share(step) * (step >= first)
        )

    def kernels(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: path[-1].key.startswith("kernel"), params)

    def group(name: str) -> str:
        return "encoder" if name.endswith("encoder") else name if name in rates else "other"

    return optax.chain(
        optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity(),
        optax.scale_by_adam() if config.optimizer == "adamw" else optax.identity(),
        optax.add_decayed_weights(config.weight_decay, kernels),
        optax.partition(
            {name: descend(name) for name in rates},
            lambda params: {name: group(name) for name in params},
        ),
    )
