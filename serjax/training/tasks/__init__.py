"""The registry that a config's `task` selects from."""

from collections.abc import Callable

from serjax.models.emotion import EmotionModel
from serjax.training.config import TrainConfig
from serjax.training.step import Task
from serjax.training.tasks.emotion import EmotionTask

TASKS: dict[str, Callable[[EmotionModel, TrainConfig], Task]] = {"emotion": EmotionTask}
