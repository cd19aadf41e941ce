"""From a recording to an emotion."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.geometry import ArraySpec
from serjax.core.pieces import PIECE_SAMPLES, Audio, cut, pad_to_bucket
from serjax.core.silence import is_silent
from serjax.inference.batching import Batcher
from serjax.inference.each_recording import for_each_recording
from serjax.inference.enhancer import Enhancer
from serjax.inference.loading import load_system, shipped_system
from serjax.inference.timeline import HEARD_SAMPLES, Window, windows
from serjax.media.recording import Recording, Stream
from serjax.systems.recognition import System

NO_SPEECH = "no speech"
_PAUSE_POWER = 1e-3  # 30 dB under the loudest piece


@dataclasses.dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: dict[str, float]  # empty if there was no speech


@dataclasses.dataclass(frozen=True)
class Moment(Prediction):
    start: float  # seconds
    end: float
    direction: float | None  # of a live stream's talker, in degrees


class Recognizer:
    """A trained model behind the front-end."""

    def __init__(self, system: System) -> None:
        model: Any = system.blueprint.module()
        self.labels = system.blueprint.labels
        probabilities = jax.jit(lambda variables, x: jax.nn.softmax(model.apply(variables, *x)))
        self._score = functools.partial(probabilities, jax.device_put(system.variables))

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> "Recognizer":
        """Loads a run's final fit, or the fold or export that `path` names.

        With no path it is the shipped recogniser, whose encoder is downloaded once.
        """
        return cls(shipped_system() if path is None else load_system(Path(path).expanduser()))

    def predict(
        self,
        audio: ArrayLike,
        sample_rate: float,
        array: ArraySpec | None = None,
        direction: float | None = None,
    ) -> Prediction:
        """The emotion in (samples,) or (channels, samples). The arguments are `enhance`'s."""
        stream, batcher = Stream.of_array(audio, sample_rate), self._batcher()
        finish = self._whole(stream, Enhancer.of(array, direction), batcher)
        batcher.flush()
        return finish()

    def stream(
        self,
        blocks: Iterable[ArrayLike],
        sample_rate: float,
        array: ArraySpec | None = None,
        direction: float | None = None,
    ) -> Iterator[Moment]:
        """A result for each second of live audio, which comes in blocks of any length."""
        return self.follow(Stream.of_blocks(blocks, sample_rate), Enhancer.of(array, direction))

    def follow(self, stream: Stream, enhancer: Enhancer) -> Iterator[Moment]:
        at_once = Batcher(self._score, lambda _: 1)
        # This compiles, so that the first speech need not wait for that.
        at_once.add(_inputs(np.zeros(HEARD_SAMPLES, np.float32))).result()
        return (self._moment(window, at_once)() for window in windows(stream, enhancer))

    def predict_recordings(
        self, recordings: Sequence[Recording], enhancer: Enhancer, timeline: bool = False
    ) -> list[Prediction | list[Moment] | InputError]:
        """A bad recording gives an error in its place, and the others still get results."""
        batcher = self._batcher()

        def work(_: Recording, stream: Stream) -> Callable[[], Prediction | list[Moment]]:
            if not timeline:
                return self._whole(stream, enhancer, batcher)
            moments = [self._moment(window, batcher) for window in windows(stream, enhancer)]
            return lambda: [finish() for finish in moments]

        started = for_each_recording("Predicting", recordings, work)
        batcher.flush()
        return [each if isinstance(each, InputError) else each() for each in started]

    def _batcher(self) -> Batcher:
        samples = SAMPLE_RATE * (32 if jax.default_backend() == "cpu" else 256)
        return Batcher(self._score, lambda inputs: samples // len(inputs[0]))

    def _moment(self, window: Window, batcher: Batcher) -> Callable[[], Moment]:
        """Like `_whole`, it gives a function to call once the batcher has been flushed."""
        place, speech = (window.start, window.end, window.direction), window.speech
        pending = None if speech is None else batcher.add(_inputs(speech, HEARD_SAMPLES))

        def finish() -> Moment:
            found = self._named(pending.result()) if pending else Prediction(NO_SPEECH, {})
            return Moment(found.label, found.probabilities, *place)

        return finish

    def _whole(
        self, stream: Stream, enhancer: Enhancer, batcher: Batcher
    ) -> Callable[[], Prediction]:
        """The mean over the pieces that are neither silence nor a pause between louder ones."""
        pieces = [
            (piece.var(dtype=np.float64), batcher.add(_inputs(piece)))
            for piece in cut(enhancer(stream.resampled(SAMPLE_RATE)))
            if not is_silent(piece)
        ]
        if not pieces:
            return lambda: Prediction(NO_SPEECH, {})
        least = _PAUSE_POWER * max(power for power, _ in pieces)
        spoken = [pending for power, pending in pieces if power >= least]
        return lambda: self._named(np.mean([each.result() for each in spoken], axis=0))

    def _named(self, scores: np.ndarray) -> Prediction:
        by_label = dict(zip(self.labels, scores.tolist(), strict=True))
        return Prediction(self.labels[scores.argmax()], by_label)


def _inputs(piece: Audio, least: int = 0) -> tuple[Audio, np.int32]:
    return pad_to_bucket(piece, PIECE_SAMPLES, least), np.int32(len(piece))
