"""Finds a face with YuNet (Wu et al., 2023), and follows it from picture to picture."""

import math
import threading
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from serjax.core.errors import InputError
from serjax.core.pictures import Picture
from serjax.media.alignment import Landmarks, Square

_LEAST_SCORE = 0.75
_SEARCH_PIXELS = (320, 640)  # YuNet knows faces of 10 to 300 pixels
# Between two searches of the whole picture: for a lost face, and else to count who has come in.
_SEARCH_SECONDS, _COUNT_SECONDS = 0.3, 1.0
_WINDOW_PIXELS, _WINDOW_SIDES = 128, 1.7  # around the last place
_STILL_SECONDS = 0.11  # in which a head hardly moves, so it is not looked for again
_NEAR_SIDES = 1.0
_PATIENCE_SECONDS = 1.0  # after which a lone face that was lost may turn up anywhere
_JITTER_SIDES, _LEAST_PULL = 0.12, 0.3


class Detector:
    """It can be shared by threads."""

    def __init__(self, model: Path) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self._threads = threading.local()
        try:
            self._model = np.fromfile(model, np.uint8)
            self(np.zeros((_WINDOW_PIXELS, _WINDOW_PIXELS, 3), np.uint8))
        except OSError as error:
            raise InputError(f"{model}: {error.strerror}") from error
        except cv2.error as error:
            raise InputError(f"{model}: is not a YuNet model that OpenCV can run") from error

    def __call__(self, picture: Picture) -> Landmarks:
        """Those of every face."""
        found = self._network(picture.shape[1::-1]).detect(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        rows = np.zeros((0, 14)) if found[1] is None else found[1]
        return rows[:, 4:14:2] + 1j * rows[:, 5:14:2]

    def _network(self, size: tuple[int, ...]) -> Any:
        """Changing a network's size is slow, so the windows and the searches each have one."""
        networks, kind = vars(self._threads), str(max(size))
        if kind not in networks:
            empty = np.zeros(0, np.uint8)
            networks[kind] = cv2.FaceDetectorYN.create(
                "onnx", self._model, empty, size, _LEAST_SCORE
            )
        networks[kind].setInputSize(size)
        return networks[kind]


class Tracker:
    """Keeps to the face that was largest when it first saw one."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._square: Square | None = None
        self._seen = self._searched = -math.inf
        self.most_faces = 0

    def __call__(self, picture: Picture, time: float) -> Square | None:
        last = self._square
        if time < self._seen + _STILL_SECONDS:
            return last
        found = _nearest(self._around(last, picture), last) if last else None
        is_due = time >= self._searched + (_COUNT_SECONDS if found else _SEARCH_SECONDS)
        if is_due:
            self._searched, faces = time, self._search(picture)
            self.most_faces = max(self.most_faces, len(faces))
        if is_due and not found:
            found = _nearest(faces, last) if last else None
            is_free = not last or (self.most_faces == 1 and time > self._seen + _PATIENCE_SECONDS)
            if not found and is_free:
                found = max(faces, key=lambda face: abs(face.side), default=None)
            if found:  # a closer look gives the landmarks that later pictures will get
                found = _nearest(self._around(found, picture), found) or found
        if not found:
            return None
        self._square, self._seen = _steadied(last, found) if last else found, time
        return self._square

    def _around(self, face: Square, picture: Picture) -> list[Square]:
        window = Square(face.centre, face.side * _WINDOW_SIDES)
        landmarks = self._detector(window.cut(picture, _WINDOW_PIXELS))
        return [Square.of_face(x) for x in window.locate(landmarks, _WINDOW_PIXELS)]

    def _search(self, picture: Picture) -> list[Square]:
        for pixels in _SEARCH_PIXELS:
            scale = pixels / max(picture.shape[:2])
            size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
            landmarks = self._detector(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
            if len(landmarks) or scale >= 1:
                break
        return [Square.of_face(x / scale) for x in landmarks]


def _nearest(faces: list[Square], last: Square) -> Square | None:
    near = [face for face in faces if _distance(face, last) < _NEAR_SIDES]
    return min(near, key=lambda face: _distance(face, last), default=None)


def _distance(one: Square, other: Square) -> float:
    return (abs(one.centre - other.centre) + abs(one.side - other.side) / 2) / abs(other.side)


def _steadied(last: Square, found: Square) -> Square:
    """Small changes are mostly the detector's jitter, and large ones the head's movement."""
    pull = min(max(_distance(found, last) / _JITTER_SIDES, _LEAST_PULL), 1)
    return Square(*(old + pull * (new - old) for old, new in zip(last, found, strict=True)))
