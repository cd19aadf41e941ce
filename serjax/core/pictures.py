"""Face and lip crops as arrays: their sizes and rates. A frame with no face is all zeros."""

import math

import numpy as np
from jaxtyping import UInt8

from serjax.core.audio import SAMPLE_RATE

Picture = UInt8[np.ndarray, "height width *rgb"]

FACE_PIXELS, LIP_PIXELS = 224, 112
FACE_SHAPE, LIP_SHAPE = (FACE_PIXELS, FACE_PIXELS, 3), (LIP_PIXELS, LIP_PIXELS)
FACE_RATE, LIP_RATE = 3, 25  # frames a second; the first is a default
MOST_FACE_RATE = 30


def lip_frames(samples: int, rate: int = SAMPLE_RATE) -> int:
    return math.ceil(samples * LIP_RATE / rate)
