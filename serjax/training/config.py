"""The `train` section of a config."""

import dataclasses
from typing import Literal

from serjax.core.config import Count, NonNegative, Positive, Probability, Section


@dataclasses.dataclass(frozen=True)
class TrainConfig(Section):
    steps: Count = 1000  # for each fit; the schedule and the evaluations scale with it
    batch_size: Count = 32  # over all devices and micro-batches
    accumulation: Count = 1
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Positive = 1e-3
    encoder_learning_rate: NonNegative = 5e-5
    text_learning_rate: Positive | None = None  # None is `learning_rate`
    fusion_learning_rate: Positive | None = None  # likewise
    critic_learning_rate: Positive | None = None  # likewise
    frontend_learning_rate: NonNegative = 0
    unfreeze: Probability = 0  # the share of the steps before the encoders and front-end learn
    weight_decay: NonNegative = 0.01
    clip_norm: Positive | None = 1.0
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    warmup: Probability = 0.1
    class_weights: Literal["balanced", "root", "none"] = "balanced"
    loss: Literal["cross_entropy", "squared"] = "cross_entropy"
    label_smoothing: Probability = 0.0
    evaluations: Count = 10
    monitor: Literal["loss", "ua", "weighted_f1"] = "loss"
    patience: Count | None = None
    refit: bool = False
    final: bool = True

    def __post_init__(self) -> None:
        if self.accumulation > self.batch_size:
            raise ValueError("accumulation splits a batch, so it cannot exceed batch_size")

    @property
    def micro_batch_size(self) -> int:
        return -(-self.batch_size // self.accumulation)
