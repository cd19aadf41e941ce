"""The registry that a config's `task` selects from."""

from collections.abc import Callable

import flax.linen as nn

from serjax.training.config import TrainConfig
from serjax.training.step import Task
from serjax.training.tasks.emotion import EmotionTask

TASKS: dict[str, Callable[[nn.Module, TrainConfig], Task]] = {"emotion": EmotionTask}
