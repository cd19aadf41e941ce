"""The trainable enhancers, and the registry that a config's `enhancer` selects from."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import build, to_plain
from serjax.core.cue import Cue
from serjax.core.errors import InputError, look_up, name_some
from serjax.core.geometry import Positions
from serjax.dsp import frame_count
from serjax.models.cascade import Cascade, CascadeConfig
from serjax.models.cmgan import Cmgan, CmganConfig
from serjax.models.refiner import Refiner, RefinerConfig
from serjax.weights import cmgan
from serjax.weights.names import fill

Variables = dict[str, Any]

_SAME_PLACE_METRES = 0.003


class Kind(NamedTuple):
    config: type
    module: Callable[[Any], nn.Module]  # called with the audio, its lengths, a `Cue` and `total`
    any_array: bool  # and any rate, live too; or else it needs its own array, and a direction
    single: bool = False  # it hears the first microphone alone, at 16 kHz


ENHANCERS = {
    "cascade": Kind(CascadeConfig, Cascade, any_array=False),
    "refiner": Kind(RefinerConfig, Refiner, any_array=True),
    "cmgan": Kind(CmganConfig, Cmgan, any_array=False, single=True),
}


@dataclasses.dataclass(frozen=True)
class EnhancerBlueprint:
    """All that it takes to build an enhancer again, but its weights."""

    enhancer: str
    settings: dict[str, Any]
    array: list[list[float]] | None  # if it is tied to one

    def module(self, **changes: Any) -> nn.Module:
        kind = look_up(ENHANCERS, self.enhancer, "enhancer")
        return kind.module(build(kind.config, self.settings | changes, self.enhancer))

    def initialise(self, seed: Any) -> Variables:
        channels, samples = len(self.array) if self.array else 2, 256
        cue = Cue(
            np.zeros((1, channels, 3), np.float32),
            np.array([channels], np.int32),
            np.zeros((1, frame_count(samples, 512, 256)), np.float32),
        )
        inputs = np.zeros((1, channels, samples), np.float32), np.array([samples], np.int32), cue
        kept = ("params", "statistics")
        return dict(self.module().init(jax.random.key(seed), *inputs, mutable=kept))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedEnhancer:
    name: str  # for messages
    blueprint: EnhancerBlueprint
    variables: Variables

    @property
    def any_array(self) -> bool:
        return ENHANCERS[self.blueprint.enhancer].any_array

    @property
    def single(self) -> bool:
        return ENHANCERS[self.blueprint.enhancer].single

    @property
    def reads_lips(self) -> bool:
        return bool(self.blueprint.settings.get("lips"))

    @property
    def needs_lips(self) -> bool:
        """Since nothing else tells it whom to listen to."""
        return self.blueprint.settings.get("direction") is False

    def only(self, stages: Sequence[str] | None) -> "TrainedEnhancer":
        """With some of its stages left out."""
        if stages is None:
            return self
        own = self.blueprint.settings.get("stages", ())
        if not stages or not set(stages) <= set(own):
            choice = f"it has {name_some(own)}" if own else "its stages cannot be parted"
            raise InputError(f"{self.name}: cannot run the stages {name_some(stages)}; {choice}")
        settings = self.blueprint.settings | {"stages": list(stages)}
        return dataclasses.replace(
            self, blueprint=dataclasses.replace(self.blueprint, settings=settings)
        )

    def array_for(self, given: Positions | None) -> Positions | None:
        """The array to work with, if the model suits the given one."""
        if self.blueprint.array is None:
            return given
        own = np.array(self.blueprint.array)
        if given is not None and not (
            given.shape == own.shape
            and np.allclose(given - given[0], own - own[0], atol=_SAME_PLACE_METRES)
        ):
            raise InputError(
                f"{self.name}: was trained for another array, of {len(own)} microphones. "
                "The default enhancer takes any"
            )
        return own

    def rate_for(self, rate: int) -> int:
        """The rate that audio must have been brought to."""
        return rate if self.any_array else SAMPLE_RATE

    def module(self, rate: int) -> nn.Module:
        """In float32, whatever it was trained in: a CPU is no faster in bfloat16."""
        module = self.blueprint.module(**{"dtype": "float32"} if not self.single else {})
        return module.clone(rate=rate) if self.any_array else module

    def __call__(
        self, audio: Float[np.ndarray, "channel sample"], length: int, cue: Cue, rate: int
    ) -> Float[np.ndarray, " sample"]:
        return np.asarray(_enhance(self.module(rate), self.variables, audio, length, cue))


def load_published_cmgan(path: Path) -> TrainedEnhancer:
    tensors, sizes = cmgan.read_generator(path)
    blueprint = EnhancerBlueprint("cmgan", to_plain(build(CmganConfig, sizes, str(path))), None)
    shapes = jax.eval_shape(blueprint.initialise, 0)
    variables = {name: fill(tree, tensors, cmgan.RULES, str(path)) for name, tree in shapes.items()}
    return TrainedEnhancer(str(path), blueprint, variables)


@functools.partial(jax.jit, static_argnums=0)
def _enhance(module: nn.Module, variables: Variables, *inputs: Any) -> jax.Array:
    estimates: Any = module.apply(variables, *jax.tree.map(lambda x: x[None], inputs))
    return estimates[0, -1]
