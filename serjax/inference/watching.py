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
from serjax.media.crops import Cropper, Tally, decoded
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
        crops = _crops(self._cropper, stream.video, self._sight.rate, needed, tell)
        frames = Frames(self._features(crops), self._sight.rate)
        return _silence(frames, stream.name) if needed else stream, frames

    def summary(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        if not any(frame.any() for frame in frames):
            return self._nobody
        kept = [frames[number] for number in self._sight.thinned(len(frames))]
        padded = np.zeros((1, frame_bucket(len(kept)), *kept[0].shape), kept[0].dtype)
        padded[0, : len(kept)] = kept
        return np.asarray(self._summarise(padded))[0]

    def _features(self, jpegs: Iterator[bytes]) -> Iterator[np.ndarray]:
        size = batch_frames() // 2
        for batch in itertools.batched(jpegs, size):
            if not any(batch):
                yield from [np.zeros(self._frame.shape[1:], self._frame.dtype)] * len(batch)
                continue
            filled = [*batch, *[b""] * (size - len(batch))]
            pictures = np.stack([decoded(jpeg, FACE_SHAPE) for jpeg in filled])
            yield from np.asarray(self._see(pictures))[: len(batch)]

    @functools.cached_property
    def _frame(self) -> Any:
        return jax.eval_shape(self._see, np.zeros((1, *FACE_SHAPE), np.uint8))


def lips_of(
    path: Path, cropper: Cropper | None, needed: bool, tell: Callable[[str], None]
) -> Frames:
    jpegs = _crops(cropper or make_cropper(), path, 0, needed, tell)
    return Frames((decoded(jpeg, LIP_SHAPE) for jpeg in jpegs), LIP_RATE)


def _crops(
    cropper: Cropper, path: Path, face_rate: float, needed: bool, tell: Callable[[str], None]
) -> Iterator[bytes]:
    """The faces, or at a rate of zero the lips. Unless `needed`, a fault only ends them."""
    tally = Tally()
    try:
        for crop in cropper(Footage(path), face_rate, lips=not face_rate):
            tally.add(crop)
            yield crop.jpeg
    except InputError as error:
        cause = str(error).removeprefix(f"{path}: ")
        if needed:
            raise InputError(f"{path}: {cause}") from error
        tell(f"{path}: its pictures are not used{' to the end' * bool(tally.frames)}: {cause}")
    else:
        if tally.frames and (remark := tally.remark()):
            tell(f"{path}: {remark}")


def _silence(frames: Frames, name: str) -> Stream:
    def blocks() -> Iterator[np.ndarray]:
        for second in itertools.count():
            goes_on = frames.lasts(second + 1)
            seconds = 1 if goes_on else frames.duration() - second
            yield np.zeros((1, max(round(seconds * SAMPLE_RATE), 1)), np.float32)
            if not goes_on:
                return

    return Stream(name, SAMPLE_RATE, 1, blocks())
