"""Squares of a picture, and the one that puts a face's landmarks in their usual places.

A point is `x + iy` in pixels, so turning and scaling are one product.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Complex

from serjax.core.pictures import Picture

Landmarks = Complex[np.ndarray, "*faces 5"]  # the eyes, the nose and the mouth's corners

# From the centre of a crop of side 1: YuNet's mean landmarks on tight crops of RAVDESS's actors.
_USUAL = np.array([-0.208 - 0.11j, 0.208 - 0.11j, 0.144j, -0.17 + 0.308j, 0.17 + 0.308j])
_MOUTH, _LIPS_SIDE = 0.3j, 0.7


class Square(NamedTuple):
    centre: complex
    side: complex  # its top edge, from left to right

    @classmethod
    def of_face(cls, landmarks: Landmarks) -> "Square":
        """The least-squares fit."""
        usual = _USUAL - _USUAL.mean()
        side = np.vdot(usual, landmarks) / np.vdot(usual, usual)
        return cls(complex(landmarks.mean() - side * _USUAL.mean()), complex(side))

    @classmethod
    def around(cls, picture: Picture) -> "Square":
        height, width = picture.shape[:2]
        return cls(complex(width, height) / 2, max(width, height))

    def lips(self) -> "Square":
        return Square(self.centre + self.side * _MOUTH, self.side * _LIPS_SIDE)

    def locate(self, points: np.ndarray, pixels: int) -> np.ndarray:
        """Where the points of a `cut` lie in the picture."""
        return self.centre + self.side * (points / pixels - (0.5 + 0.5j))

    def cut(self, picture: Picture, pixels: int) -> Picture:
        """Beyond the picture, its edge goes on."""
        step, first = self.side / pixels, complex(self.locate(np.array(0.5 + 0.5j), pixels))
        if (factor := min(int(abs(step) + 0.5), *picture.shape[:2])) > 1:
            picture, corner = self._shrunk(picture, factor)
            step, first = step / factor, (first - corner) / factor
        first -= 0.5 + 0.5j  # OpenCV counts from the first pixel's centre
        matrix = np.array([[step.real, -step.imag, first.real], [step.imag, step.real, first.imag]])
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if abs(step) < 0.5 else cv2.INTER_LINEAR)
        size = (pixels, pixels)
        return cv2.warpAffine(picture, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def _shrunk(self, picture: Picture, factor: int) -> tuple[Picture, complex]:
        """The part that holds the square, and its corner. Warping alone would alias."""
        reach = (abs(self.side.real) + abs(self.side.imag)) / 2 + 2 * factor
        centre, size = np.array([self.centre.imag, self.centre.real]), np.array(picture.shape[:2])
        top, left = low = np.clip(centre - reach, 0, size - factor).astype(int)
        rows, columns = np.maximum((np.minimum(centre + reach, size) - low) // factor, 1).astype(
            int
        )
        part = picture[top : top + rows * factor, left : left + columns * factor]
        return cv2.resize(part, (columns, rows), interpolation=cv2.INTER_AREA), complex(left, top)
