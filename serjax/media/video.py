"""A video's pictures, upright and in square pixels, taken at steady rates by their time stamps."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from serjax.core.errors import InputError
from serjax.core.pictures import Picture
from serjax.media.decoders import naming_errors, open_container

if TYPE_CHECKING:
    import av

WHOLE = (0.0, 0.0, 1.0, 1.0)

_MOST_PIXELS = 8192  # along either side
_ROUNDING_SECONDS = 0.01  # containers store times in milliseconds, or coarser
_LONGEST_STILL_SECONDS = 600  # a longer gap is a damaged time stamp
_SEEK_LEAD_SECONDS = 1
_END_TOLERANCE_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Footage:
    """Seconds count from the start of the file's sound, if it has any."""

    path: Path
    start: float | None = None
    end: float | None = None
    region: tuple[float, float, float, float] = WHOLE  # left, top, right and bottom, as shares


class VideoReader:
    """An open video, to be read once."""

    def __init__(self, footage: Footage, container: "av.container.InputContainer") -> None:
        self._footage, self._container = footage, container
        if (stream := _moving_pictures(container)) is None:
            raise InputError(f"{footage.path}: has no video track")
        self._stream = stream
        stream.cctx.thread_type = "AUTO"
        self._frames = self._decode()
        if (first := next(self._frames, None)) is None:
            raise InputError(f"{footage.path}: has no pictures")
        if max(first.width, first.height) > _MOST_PIXELS:
            raise InputError(f"{footage.path}: is over {_MOST_PIXELS} pixels wide or high")
        self.rate = float(stream.guessed_rate or 25)
        self.shape = self._picture(first).shape[:2]
        sound = container.streams.audio[:1]
        starts = [float(x.start_time * x.time_base) for x in sound if x.start_time is not None]
        self._zero = (starts[0] if starts else first.time or 0) + (footage.start or 0)
        self._frames = itertools.chain([first], self._frames)

    def pictures(self, rates: Sequence[float]) -> Iterator[tuple[Picture, float, list[int]]]:
        """Each picture that is on show at some clock's tick, its time, and each clock's ticks."""
        footage, given = self._footage, [0] * len(rates)
        span = math.inf if footage.end is None else footage.end - (footage.start or 0)
        for frame, since, until in self._showings():
            due = [math.ceil((min(until, span) - _ROUNDING_SECONDS) * rate) for rate in rates]
            ticks = [max(new - old, 0) for new, old in zip(due, given, strict=True)]
            if any(ticks):
                given = [old + new for old, new in zip(given, ticks, strict=True)]
                yield self._picture(frame), since, ticks
            if until >= span:
                return

    def _showings(self) -> Iterator[tuple["av.VideoFrame", float, float]]:
        """Each frame, and the times between which it is on show."""
        stream, path = self._stream, self._footage.path
        self._seek(_SEEK_LEAD_SECONDS)
        shown, since = None, 0.0
        for frame in self._frames:
            time = (
                since + bool(shown) / self.rate if frame.time is None else frame.time - self._zero
            )
            if shown:
                if time - since > _LONGEST_STILL_SECONDS:
                    raise InputError(f"{path}: its time stamps jump by {time - since:.0f} s")
                yield shown, since, time
            shown, since = frame, max(time, since) if shown else time
        if shown:
            last = max(1 / self.rate, float((shown.duration or 0) * stream.time_base))
            if since + last + self._zero < self._declared_seconds() - _END_TOLERANCE_SECONDS:
                raise InputError(f"{path}: is truncated")
            yield shown, since, since + min(last, _LONGEST_STILL_SECONDS)

    def _seek(self, lead: float) -> None:
        """To a frame before the start. MPEG and AVI land late, so it aims early, then earlier."""
        start, stream = self._footage.start or 0, self._stream
        if lead == _SEEK_LEAD_SECONDS and start <= lead:
            return
        with naming_errors(self._footage.path):
            self._container.seek(int(max(self._zero - lead, 0) / stream.time_base), stream=stream)
        frames = self._decode()
        landed = list(itertools.islice(frames, 1))
        self._frames = itertools.chain(landed, frames)
        if lead < start and not (landed and (landed[0].time or 0) <= self._zero):
            self._seek(4 * lead)

    def _declared_seconds(self) -> float:
        """Only MP4 states it. Elsewhere FFmpeg estimates, so 0."""
        stated = "mp4" in self._container.format.name
        return float((self._stream.duration or 0) * self._stream.time_base) if stated else 0

    def _decode(self) -> Iterator["av.VideoFrame"]:
        with naming_errors(self._footage.path):
            yield from self._container.decode(self._stream)

    def _picture(self, frame: "av.VideoFrame") -> Picture:
        width = round(frame.width * float(self._stream.sample_aspect_ratio or 1))
        with naming_errors(self._footage.path):
            pixels = frame.to_ndarray(format="rgb24", width=min(width, _MOST_PIXELS))
        upright = np.rot90(pixels, round(frame.rotation / 90))
        sides = np.tile(upright.shape[1::-1], 2) * self._footage.region
        left, top, right, bottom = sides.round().astype(int)
        return np.ascontiguousarray(upright[top:bottom, left:right])


@contextlib.contextmanager
def open_video(footage: Footage) -> Iterator[VideoReader]:
    with open_container(footage.path) as container:
        yield VideoReader(footage, container)


def tracks_of(path: Path) -> tuple[bool, bool]:
    """Whether the file has sound, and whether it has video."""
    with open_container(path) as container:
        return bool(container.streams.audio), _moving_pictures(container) is not None


def _moving_pictures(container: "av.container.InputContainer") -> Any:
    """An album's cover is a video track too."""
    import av

    cover = av.stream.Disposition.attached_pic
    return next((x for x in container.streams.video if not x.disposition & cover), None)
