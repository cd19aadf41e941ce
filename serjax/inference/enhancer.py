"""From an array's channels to one channel of the wanted talker, in bounded memory."""

import dataclasses
import logging
import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from serjax.core.errors import InputError, look_up
from serjax.core.geometry import ArraySpec, Positions, load_array, microphone_tracks
from serjax.core.pieces import drive
from serjax.inference.listener import Listener
from serjax.inference.live import LivePieces
from serjax.inference.loading import load_enhancer, shipped_enhancer
from serjax.inference.whole_pieces import Mono, WholePieces
from serjax.media.frames import Frames
from serjax.media.recording import Stream
from serjax.systems.enhancers import TrainedEnhancer
from serjax.systems.front_end import STAGES

if TYPE_CHECKING:
    from serjax.media.crops import Cropper

_log = logging.getLogger("serjax")


def enhance(
    audio: ArrayLike,
    sample_rate: float,
    array: ArraySpec | None = None,
    direction: float | None = None,
    stages: str | Sequence[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    video: str | os.PathLike[str] | None = None,
) -> Mono:
    """One channel of the wanted talker, at the same rate and length.

    One live channel passes unchanged, and channels that share no sound, as in a stereo call, are
    added up. The logger `serjax` says at INFO how the talker was chosen.

    Args:
        audio: (channels, samples). Integer PCM is scaled to [-1, 1].
        sample_rate: In hertz.
        array: A preset's name, a file with `x y z` on each line, or (microphones, 3), in metres.
        direction: The talker's azimuth in degrees from +x toward +y. It needs `array`. Without
            it, whoever has the floor is kept.
        stages: Such as "wpe" or "wpe,mvdr": training-free stages, in place of the shipped network.
        model: A run that trained an enhancer, or one of its folds.
        video: The talker's, for a model that reads lips.
    """
    stream = Stream.of_array(audio, sample_rate, video)
    return np.concatenate(list(Enhancer.of(array, direction, stages, model)(stream)))


@dataclasses.dataclass(frozen=True, eq=False)
class Enhancer:
    array: ArraySpec | None
    positions: Positions | None
    direction: float | None
    method: TrainedEnhancer | tuple[str, ...] | None  # None is the shipped network
    tell: Callable[[str], None]
    forced: bool  # to run on one live channel and on the sides of a call too
    cropper: "Cropper | None" = None  # None is the default one

    @classmethod
    def of(
        cls,
        array: ArraySpec | None = None,
        direction: float | None = None,
        stages: str | Sequence[str] | None = None,
        model: str | os.PathLike[str] | None = None,
        tell: Callable[[str], None] = _log.info,
        forced: bool = True,
        cropper: "Cropper | None" = None,
    ) -> "Enhancer":
        """Checks the arguments of `enhance`. With empty `stages` the first live channel passes.

        Unless `forced`, stages leave alone what a network does: one channel, or a call.
        """
        names = [name.strip() for name in stages.split(",")] if isinstance(stages, str) else stages
        for name in names or ():
            look_up(STAGES, name, "stage")
        method: TrainedEnhancer | tuple[str, ...] | None = None if names is None else tuple(names)
        positions = None if array is None else load_array(array)
        if model is not None:
            method = load_enhancer(Path(model).expanduser()).only(names)
            positions = method.array_for(positions)
        if direction is not None:
            if not isinstance(direction, numbers.Real) or not np.isfinite(float(direction)):
                raise InputError(f"the direction must be a number of degrees, not {direction!r}")
            if positions is None:
                raise InputError(
                    "a direction needs the array: name a preset, or give its positions"
                )
        return cls(
            array,
            positions,
            direction,
            method,
            tell,
            forced and isinstance(method, tuple) and bool(method),
            cropper,
        )

    @property
    def reads_lips(self) -> bool:
        return isinstance(self.method, TrainedEnhancer) and self.method.reads_lips

    def __call__(self, stream: Stream) -> Iterator[Mono]:
        return self.follow(stream)[0]

    def follow(self, stream: Stream) -> tuple[Iterator[Mono], Callable[[], float]]:
        """The talker, and a function that gives their latest azimuth or NaN."""
        stream = self._microphones(stream)
        single = isinstance(self.method, TrainedEnhancer) and self.method.single
        if stream.channels == 1 and not (self.forced or single):
            return (block[0] for block in stream.blocks), lambda: np.nan
        method = shipped_enhancer() if self.method is None else self.method
        chooses = not isinstance(method, tuple) or bool(set(method) - {"wpe"})
        chooses &= isinstance(method, tuple) or not (method.needs_lips or single)
        listener = Listener(self.positions if chooses else None, self.direction, stream.rate)
        lips, setting = self._lips(stream, method), (stream, method, listener, self.forced)
        pieces = LivePieces(*setting) if stream.live else WholePieces(*setting, lips)

        def blocks() -> Iterator[Mono]:
            if stream.live:
                self.tell(f"{stream.name}: listening" + f" to {listener.describe()}" * chooses)
            yield from drive(stream.blocks, pieces.cutting, pieces.plan)
            if lips and not lips.any_found and isinstance(method, TrainedEnhancer):
                self._without_lips(stream, method)
            if chooses and listener.consulted and not stream.live:
                self.tell(f"{stream.name}: listened to {listener.describe()}")

        return blocks(), listener.azimuth

    def _lips(self, stream: Stream, method: TrainedEnhancer | tuple[str, ...]) -> Frames | None:
        if isinstance(method, tuple) or not method.reads_lips:
            return None
        from serjax.inference.watching import lips_of  # which imports OpenCV

        if stream.video:
            return lips_of(stream.video, self.cropper, method.needs_lips, self.tell)
        if stream.lips is None:
            self._without_lips(stream, method)
        return stream.lips

    def _without_lips(self, stream: Stream, model: TrainedEnhancer) -> None:
        if model.needs_lips:
            raise InputError(
                f"{stream.name}: this model listens to whose lips it sees; give it --video, of a "
                "face at 12 frames a second or more"
            )
        self.tell(f"{stream.name}: has no lips to read, so the model goes by direction alone")

    def _microphones(self, stream: Stream) -> Stream:
        if tracks := microphone_tracks(self.array, stream.channels):
            stream = stream.picked(tracks)
        if self.positions is not None and stream.channels != len(self.positions):
            raise InputError(
                f"{stream.name}: has {stream.channels} channels, but the array has "
                f"{len(self.positions)} microphones"
                + ". Pick their tracks with --channels"
                * (stream.channels > len(self.positions))
            )
        return stream
