"""From a recording to an emotion."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.geometry import ArraySpec
from serjax.core.pieces import PIECE_SAMPLES, cut, pad_to_bucket
from serjax.core.silence import is_silent
from serjax.inference.each_recording import for_each_recording
from serjax.inference.enhancer import Enhancer
from serjax.inference.loading import load_system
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
        self._variables = jax.device_put(system.variables)
        self._probabilities = jax.jit(lambda *inputs: jax.nn.softmax(model.apply(*inputs)))

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> "Recognizer":
        """Loads a run's final fit, or the fold or export that `path` names."""
        if path is None:
            raise InputError("name the model to use (--model RUN); `serjax train` makes runs")
        return cls(load_system(Path(path).expanduser()))

    def predict(
        self,
        audio: ArrayLike,
        sample_rate: float,
        array: ArraySpec | None = None,
        direction: float | None = None,
    ) -> Prediction:
        """The emotion in (samples,) or (channels, samples). The arguments are `enhance`'s."""
        return self._predict(Stream.of_array(audio, sample_rate), Enhancer.of(array, direction))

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
        if stream.live:  # compiles, so that the first speech need not wait for that
            self._score(np.zeros(HEARD_SAMPLES, np.float32)).block_until_ready()
        return map(self._moment, windows(stream, enhancer))

    def predict_recordings(
        self, recordings: Sequence[Recording], enhancer: Enhancer, timeline: bool = False
    ) -> list[Prediction | list[Moment] | InputError]:
        """A bad recording gives an error in its place, and the others still get results."""

        def work(_: Recording, stream: Stream) -> Prediction | list[Moment]:
            return (
                list(self.follow(stream, enhancer)) if timeline else self._predict(stream, enhancer)
            )

        return for_each_recording("Predicting", recordings, work)

    def _moment(self, window: Window) -> Moment:
        found = Prediction(NO_SPEECH, {})
        if window.speech is not None:
            found = self._named(np.asarray(self._score(window.speech, HEARD_SAMPLES))[0])
        return Moment(found.label, found.probabilities, window.start, window.end, window.direction)

    def _predict(self, stream: Stream, enhancer: Enhancer) -> Prediction:
        """The mean over the pieces that are neither silence nor a pause between louder ones."""
        pieces = [
            (piece.var(dtype=np.float64), np.asarray(self._score(piece))[0])
            for piece in cut(enhancer(stream.resampled(SAMPLE_RATE)))
            if not is_silent(piece)
        ]
        if not pieces:
            return Prediction(NO_SPEECH, {})
        powers, scores = map(np.array, zip(*pieces, strict=True))
        return self._named(scores[powers >= _PAUSE_POWER * powers.max()].mean(axis=0))

    def _named(self, scores: np.ndarray) -> Prediction:
        by_label = dict(zip(self.labels, scores.tolist(), strict=True))
        return Prediction(self.labels[scores.argmax()], by_label)

    def _score(self, piece: np.ndarray, least: int = 0) -> jax.Array:
        padded = pad_to_bucket(piece, PIECE_SAMPLES, least)
        return self._probabilities(self._variables, padded[None], np.array([len(piece)], np.int32))
