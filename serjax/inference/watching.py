"""From a video to what a model reads of faces and lips, in bounded memory."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.pictures import FACE_SHAPE, LIP_RATE, LIP_SHAPE
from serjax.media.crops import Cropper, NoDetectorError, decoded
from serjax.media.frames import Frames
from serjax.media.recording import Stream
from serjax.media.video import Footage
from serjax.parallel.devices import batch_frames
from serjax.systems.cropping import make_cropper
from serjax.systems.recognition import Blueprint, Variables
from serjax.systems.sight import frame_bucket


class Watcher:
    def __init__(self, blueprint: Blueprint, variables: Variables, cropper: Cropper | None) -> None:
        self._sight: Any = blueprint.video
        model, self._cropper = blueprint.module(), cropper or make_cropper()
        self._see = functools.partial(
            jax.jit(functools.partial(model.apply, method="see")), variables
        )
        self._summarise = jax.jit(functools.partial(model.apply, {}, method="summarise_faces"))
        self._nobody = np.asarray(blueprint.no_faces())[0]

    def beside(
        self, stream: Stream, needed: bool, tell: Callable[[str], None]
    ) -> tuple[Stream, Frames | None]:
        """The stream's frames as features, and silence for a stream that has no sound."""
        if stream.video is None:
            if needed:
                raise InputError(f"{stream.name}: has no video, and this model reads only faces")
            return stream, None
        frames = Frames(self._features(stream.video, tell), self._sight.rate)
        try:
            frames.lasts(0)
        except NoDetectorError as error:
            if needed:
                raise InputError(f"{stream.video}: its faces cannot be found: {error}") from error
            tell(f"{stream.video}: its faces are not used: {error}")
            return stream, None
        return _silence(frames, stream.name) if needed else stream, frames

    def summary(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        if not any(frame.any() for frame in frames):
            return self._nobody
        kept = [frames[number] for number in self._sight.thinned(len(frames))]
        padded = np.zeros((1, frame_bucket(len(kept)), *kept[0].shape), kept[0].dtype)
        padded[0, : len(kept)] = kept
        return np.asarray(self._summarise(padded))[0]

    def _features(self, path: Path, tell: Callable[[str], None]) -> Iterator[np.ndarray]:
        size, crowd = batch_frames() // 2, 0
        crops = self._cropper(Footage(path), self._sight.rate, lips=False)
        for batch in itertools.batched(crops, size):
            if crowd < 2 <= (crowd := batch[-1].crowd):
                tell(f"{path}: shows {crowd} faces, so the largest is followed")
            if not any(crop.jpeg for crop in batch):
                yield from [np.zeros(self._frame.shape[1:], self._frame.dtype)] * len(batch)
                continue
            jpegs = [crop.jpeg for crop in batch] + [b""] * (size - len(batch))
            pictures = np.stack([decoded(jpeg, FACE_SHAPE) for jpeg in jpegs])
            yield from np.asarray(self._see(pictures))[: len(batch)]

    @functools.cached_property
    def _frame(self) -> Any:
        return jax.eval_shape(self._see, np.zeros((1, *FACE_SHAPE), np.uint8))


def lips_of(path: Path, cropper: Cropper | None) -> Frames:
    crops = (cropper or make_cropper())(Footage(path), face_rate=0, lips=True)
    return Frames((decoded(crop.jpeg, LIP_SHAPE) for crop in crops), LIP_RATE)


def _silence(frames: Frames, name: str) -> Stream:
    def blocks() -> Iterator[np.ndarray]:
        for second in itertools.count():
            goes_on = frames.lasts(second + 1)
            seconds = 1 if goes_on else frames.duration() - second
            yield np.zeros((1, max(round(seconds * SAMPLE_RATE), 1)), np.float32)
            if not goes_on:
                return

    return Stream(name, SAMPLE_RATE, 1, blocks())
