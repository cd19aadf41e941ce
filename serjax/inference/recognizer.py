"""From a recording to an emotion."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.geometry import ArraySpec
from serjax.core.pieces import PIECE_SAMPLES, Audio, cut
from serjax.core.silence import is_silent
from serjax.inference.batching import Batcher, Pending, padded_piece
from serjax.inference.each_recording import for_each_recording
from serjax.inference.enhancer import Enhancer
from serjax.inference.loading import load_system, shipped_system
from serjax.inference.room_tone import with_room_tone
from serjax.inference.timeline import HEARD_SAMPLES, Window, windows
from serjax.inference.transcription import when_needed
from serjax.media.frames import Frames
from serjax.media.recording import Recording, Stream
from serjax.models.emotion import AUDIO, TEXT, VIDEO
from serjax.systems.recognition import System, without_lexicon

if TYPE_CHECKING:
    from serjax.media.crops import Cropper

Scores = dict[str, float]  # each label's probability

NO_SPEECH, NO_FACE = "no speech", "no face"
_NO_SOUND = np.zeros(0, np.float32)
_PAUSE_POWER = 1e-3  # 30 dB under the loudest piece


@dataclasses.dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: Scores  # empty if there was no speech
    _: dataclasses.KW_ONLY
    # For a model that reads words or faces:
    modalities: dict[str, Scores] = dataclasses.field(default_factory=dict)  # those that were there
    missing: tuple[str, ...] = ()  # and those that were not
    text: str | None = None
    transcribed: bool = False  # whether `text` is from speech recognition


@dataclasses.dataclass(frozen=True)
class Moment(Prediction):
    start: float  # seconds
    end: float
    direction: float | None  # of a live stream's talker, in degrees


class _Piece(NamedTuple):
    power: float
    text: str | None
    scores: Pending


class Recognizer:
    """A trained model behind the front-end."""

    def __init__(
        self, system: System, transcriber: str | None = None, cropper: "Cropper | None" = None
    ) -> None:
        blueprint = system.blueprint
        model: Any = blueprint.module()
        self.labels, self.modalities = blueprint.labels, blueprint.modalities
        probabilities = jax.jit(lambda variables, x: model.apply(variables, *x).probabilities())
        variables = jax.device_put(without_lexicon(system.variables))
        self._score = functools.partial(probabilities, variables)
        self._conditioned = with_room_tone if blueprint.model.room_tone else np.asarray
        self._sentence = functools.partial(blueprint.sentence, system.lexicon)
        self._transcriber = blueprint.text and when_needed(
            transcriber or blueprint.text.transcriber
        )
        self._watcher: Any = None
        if blueprint.video:
            from serjax.inference.watching import Watcher  # which imports OpenCV

            self._watcher = Watcher(blueprint, variables, cropper)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        transcriber: str | None = None,
        cropper: "Cropper | None" = None,
    ) -> "Recognizer":
        """Loads a run's final fit, or the fold or export that `path` names.

        With no path it is the shipped recogniser, whose encoder is downloaded once. `transcriber`
        names a CTC model in place of the one that a model of words was trained with. `cropper`,
        from `serjax.make_cropper`, says how a model of faces finds them.
        """
        system = shipped_system() if path is None else load_system(Path(path).expanduser())
        return cls(system, transcriber, cropper)

    def predict(
        self,
        audio: ArrayLike | None = None,
        sample_rate: float = 0,
        array: ArraySpec | None = None,
        direction: float | None = None,
        text: str | None = None,
        video: str | os.PathLike[str] | None = None,
    ) -> Prediction:
        """The emotion in (samples,) or (channels, samples). The next arguments are `enhance`'s.

        A model that reads words takes `text`, with or without audio, or else transcribes. One
        that reads faces takes a `video` file. With no `audio`, that file's own sound is heard.
        """
        if not isinstance(text, str | None):
            raise InputError(f"the text must be a string, not {type(text).__name__}")
        if audio is None and video is not None:
            recordings = [Recording((Path(video),))]
            [result] = self.predict_recordings(recordings, Enhancer.of(array, direction), text=text)
            if isinstance(result, Prediction):
                return result
            raise InputError(str(result))
        if audio is None and (text is None or TEXT not in self.modalities):
            raise InputError("give audio" + ", or text" * (TEXT in self.modalities))
        stream = None if audio is None else Stream.of_array(audio, sample_rate, video)
        batcher = Batcher(self._score)
        finish = self._whole(stream, Enhancer.of(array, direction), text, batcher)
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
        if self.modalities == (VIDEO,):
            raise InputError("this model reads only faces, and a live stream has none")
        at_once = Batcher(self._score, lambda _: 1)
        # This compiles, so that the first speech need not wait for that.
        self._pieces(np.arange(HEARD_SAMPLES, dtype=np.float32), None, at_once)[0].scores.result()
        return (self._moment(window, at_once)() for window in windows(stream, enhancer))

    def predict_recordings(
        self,
        recordings: Sequence[Recording],
        enhancer: Enhancer,
        timeline: bool = False,
        text: str | None = None,
    ) -> list[Prediction | list[Moment] | InputError]:
        """A bad recording gives an error in its place, and the others still get results."""
        batcher = Batcher(self._score)

        def work(_: Recording, stream: Stream) -> Callable[[], Prediction | list[Moment]]:
            if not timeline:
                return self._whole(stream, enhancer, text, batcher)
            stream, front_end, frames = self._with_faces(stream, enhancer)
            moments = [self._moment(x, batcher, frames) for x in windows(stream, front_end)]
            return lambda: [finish() for finish in moments]

        if self._transcriber and text is None:
            self._transcriber()  # if it cannot be had, that is no file's fault
        started = for_each_recording("Predicting", recordings, work, not self._watcher)
        batcher.flush()
        return [each if isinstance(each, InputError) else each() for each in started]

    def _with_faces(
        self, stream: Stream, enhancer: Enhancer
    ) -> tuple[Stream, Enhancer, Frames | None]:
        if self._watcher is None:
            return stream, enhancer, None
        needed = not stream.channels or self.modalities == (VIDEO,)
        stream, frames = self._watcher.beside(stream, needed, enhancer.tell)
        return stream, Enhancer.of() if needed else enhancer, frames

    def _moment(
        self, window: Window, batcher: Batcher, frames: Frames | None = None
    ) -> Callable[[], Moment]:
        """Like `_whole`, it gives a function to call once the batcher has been flushed."""
        seen = (
            frames.between(window.end - HEARD_SAMPLES / SAMPLE_RATE, window.end) if frames else []
        )
        pieces = self._pieces(window.speech, None, batcher, HEARD_SAMPLES, seen)
        place: Any = {"start": window.start, "end": window.end, "direction": window.direction}
        return lambda: Moment(**vars(self._named(pieces, None)), **place)

    def _whole(
        self, stream: Stream | None, enhancer: Enhancer, text: str | None, batcher: Batcher
    ) -> Callable[[], Prediction]:
        pieces: list[_Piece] = []
        if stream:
            stream, enhancer, frames = self._with_faces(stream, enhancer)
            for sound, seen in _spans(cut(enhancer(stream.resampled(SAMPLE_RATE))), frames):
                pieces += self._pieces(None if is_silent(sound) else sound, text, batcher, 1, seen)
            if not pieces and self.modalities == (VIDEO,):
                raise InputError(f"{stream.name}: shows no face, and this model reads only faces")
        if not pieces and TEXT in self.modalities and text is not None and (text or not stream):
            pieces = self._pieces(_NO_SOUND, text, batcher)
        return lambda: self._named(pieces, text)

    def _pieces(
        self,
        speech: Audio | None,
        text: str | None,
        batcher: Batcher,
        least: int = 1,
        seen: Sequence[np.ndarray] = (),
    ) -> list[_Piece]:
        """One, or none if there is nothing that the model reads."""
        faces = self._watcher.summary(seen) if self._watcher else ()
        speech = None if self.modalities == (VIDEO,) else speech
        if speech is None and not np.any(faces):
            return []
        sound = _NO_SOUND if speech is None else speech
        if self._transcriber and text is None:
            text = self._transcriber()(sound) if len(sound) else ""
        sentence = jax.tree.map(lambda x: x[0], self._sentence(text or ""))
        heard = self._conditioned(sound) if AUDIO in self.modalities else _NO_SOUND
        power = float(sound.var(dtype=np.float64)) if len(sound) else 0.0
        return [_Piece(power, text, batcher.add((*padded_piece(heard, least), sentence, faces)))]

    def _named(self, pieces: Sequence[_Piece], given: str | None) -> Prediction:
        """The mean over the pieces that are no pause between louder ones."""
        if not pieces:
            missing = self.modalities if VIDEO in self.modalities else ()
            return Prediction(NO_FACE if missing == (VIDEO,) else NO_SPEECH, {}, missing=missing)
        least = _PAUSE_POWER * max(piece.power for piece in pieces)
        pieces = [piece for piece in pieces if piece.power >= least]
        sums = np.sum([piece.scores.result() for piece in pieces], axis=0, dtype=np.float64)
        fused, *own = (
            dict(zip(self.labels, (row / row.sum()).tolist(), strict=True)) if row.any() else {}
            for row in sums
        )
        label = self.labels[sums[0].argmax()]
        if self.modalities == (AUDIO,):
            return Prediction(label, fused)
        modalities = {name: x for name, x in zip(self.modalities, own, strict=True) if x}
        missing = tuple(name for name in self.modalities if name not in modalities)
        result = Prediction(label, fused, modalities=modalities, missing=missing)
        if TEXT not in self.modalities:
            return result
        text = " ".join(x.text for x in pieces if x.text) if given is None else given
        return dataclasses.replace(result, text=text, transcribed=given is None)


def _spans(
    sounds: Iterable[Audio], frames: Frames | None
) -> Iterator[tuple[Audio, list[np.ndarray]]]:
    """Each piece with its frames. The last takes any that outlast the sound, up to 16 s."""
    start = 0
    for sound, following in itertools.pairwise(itertools.chain(sounds, [_NO_SOUND])):
        end = start + (len(sound) if len(following) else PIECE_SAMPLES)
        yield sound, frames.between(start / SAMPLE_RATE, end / SAMPLE_RATE) if frames else []
        start = end
