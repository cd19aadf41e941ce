"""From footage to crops of one talker's face and lips, as JPEG. A missing one is empty."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import cv2
import numpy as np

from serjax.core.errors import InputError
from serjax.core.pictures import FACE_PIXELS, LIP_PIXELS, LIP_RATE, Picture
from serjax.media.alignment import Square
from serjax.media.tracking import Detector, Tracker
from serjax.media.video import Footage, open_video

Mode = Literal["auto", "crops", "detect", "none"]

_LARGEST_CROP = 256  # pixels
_LEAST_LIP_RATE = 12  # frames a second; slower video shows no syllables
_BLANK_RANGE = 8  # of 255
_QUALITY = 92
_SMALL_FACE, _SMALL_STEP = 160, 8  # pixels: which faces are upscaled, and from which sizes


class Crop(NamedTuple):
    kind: Literal["faces", "lips"]
    jpeg: bytes
    crowd: int  # the most faces that have been seen at once


@dataclasses.dataclass(frozen=True)
class Cropper:
    mode: Mode = "auto"
    detector: Callable[[], Detector] | None = None  # called when it is first needed
    upscale: Callable[[Picture], Picture] | None = None

    def __call__(self, footage: Footage, face_rate: float, lips: bool) -> Iterator[Crop]:
        """Both kinds in time order. Only one picture is held at a time."""
        with open_video(footage) as video:
            tracker = self._tracker(footage, *video.shape)
            rates = (face_rate, LIP_RATE * (lips and video.rate >= _LEAST_LIP_RATE))
            for picture, time, (faces, mouths) in video.pictures(rates):
                square = tracker(picture, time) if tracker else _whole(picture)
                crowd = tracker.most_faces if tracker else 1
                if faces:
                    jpeg = _encoded(self._face(picture, square)) if square else b""
                    yield from [Crop("faces", jpeg, crowd)] * faces
                if mouths:
                    jpeg = _encoded(_lips(picture, square)) if square else b""
                    yield from [Crop("lips", jpeg, crowd)] * mouths

    def _tracker(self, footage: Footage, height: int, width: int) -> Tracker | None:
        if self.mode == "none":
            raise InputError("--faces is none")
        if self.mode == "crops" or (self.mode == "auto" and height == width <= _LARGEST_CROP):
            return None
        if self.detector is None:
            raise InputError(
                f"{footage.path}: is not a ready face crop; add --faces detect, or --detector"
            )
        return Tracker(self.detector())

    def _face(self, picture: Picture, square: Square) -> Picture:
        if self.upscale and abs(square.side) <= _SMALL_FACE:
            pixels = _SMALL_STEP * max(round(abs(square.side) / _SMALL_STEP), 1)
            picture = self.upscale(square.cut(picture, pixels))
            square = Square.around(picture)
        return square.cut(picture, FACE_PIXELS)


@dataclasses.dataclass
class Tally:
    """What a user should know of a video's crops."""

    frames: int = 0
    found: int = 0
    crowd: int = 0

    def add(self, crop: Crop) -> None:
        self.frames, self.found, self.crowd = (
            self.frames + 1,
            self.found + bool(crop.jpeg),
            crop.crowd,
        )

    def remark(self) -> str:
        if not self.found:
            return "shows no face"
        remarks = ["shows several faces, so the first large one was followed"] * (self.crowd > 1)
        remarks += ["has no face to follow in over half of its frames"] * (
            2 * self.found < self.frames
        )
        return ", and ".join(remarks)


def decoded(jpeg: bytes, shape: tuple[int, ...]) -> Picture:
    if not jpeg:
        return np.zeros(shape, np.uint8)
    kind = cv2.IMREAD_COLOR_RGB if len(shape) == 3 else cv2.IMREAD_GRAYSCALE
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), kind)
    if picture is None or picture.shape != shape:
        raise InputError("a stored picture is damaged")
    return picture


def _encoded(picture: Picture) -> bytes:
    ordered = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    return cv2.imencode(".jpg", ordered, (cv2.IMWRITE_JPEG_QUALITY, _QUALITY))[1].tobytes()


def _whole(picture: Picture) -> Square | None:
    """Croppers write a blank picture where they found no face."""
    is_blank = np.ptp(picture[::4, ::4], axis=(0, 1)).max() <= _BLANK_RANGE
    return None if is_blank else Square.around(picture)


def _lips(picture: Picture, face: Square) -> Picture:
    return cv2.cvtColor(face.lips().cut(picture, LIP_PIXELS), cv2.COLOR_RGB2GRAY)
