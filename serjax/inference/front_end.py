"""The front-end that a recogniser is trained and tested behind, one whole clip at a time."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.cue import MaybeLips
from serjax.core.geometry import Positions
from serjax.core.pictures import LIP_RATE
from serjax.dsp.mixing import Mixture
from serjax.inference.enhancer import Enhancer
from serjax.inference.loading import shipped_enhancer
from serjax.inference.whole_pieces import Mono
from serjax.media.frames import Frames
from serjax.media.recording import Stream
from serjax.systems.enhancers import TrainedEnhancer
from serjax.systems.recognition import digest


@dataclasses.dataclass(frozen=True, eq=False)
class FrontEnd:
    # None is the shipped network, and no stages the first microphone.
    method: TrainedEnhancer | tuple[str, ...] | None = None
    guided: bool = True  # whether it is told a known direction

    @property
    def model(self) -> TrainedEnhancer | None:
        return None if isinstance(self.method, tuple) else self.method or shipped_enhancer()

    @functools.cached_property
    def identity(self) -> object:
        """What decides its output."""
        facts: object = self.method if self.model is None else digest(self.model.variables)
        if isinstance(self.method, TrainedEnhancer):
            facts = [facts, self.method.blueprint.settings]
        return facts if self.guided else [facts, "unguided"]

    def hear(self, mixture: Mixture) -> Mono:
        """One that has no padding."""
        cue, count = mixture.cue, int(mixture.cue.microphones)
        audio, positions = np.asarray(mixture.audio[:count]), np.asarray(cue.positions[:count])
        return self(audio, positions, float(cue.azimuths[0]), cue.lips)

    def __call__(
        self,
        audio: Float[np.ndarray, "channels samples"],
        array: Positions | None,
        direction: float,
        lips: MaybeLips = (),
    ) -> Mono:
        """`direction` is NaN if it is unknown."""
        told = direction if self.guided and np.isfinite(direction) and array is not None else None
        if self.model is None and told is None and self.guided:
            array = None  # the training-free stages then keep every talker
        positions = self.model.array_for(array) if self.model else array
        enhancer = dataclasses.replace(Enhancer.of(positions, told), method=self.method)
        seen = Frames(iter(np.asarray(lips)), LIP_RATE) if len(lips) else None
        stream = dataclasses.replace(Stream.of_array(audio, SAMPLE_RATE), lips=seen)
        return np.concatenate(list(enhancer(stream)))
