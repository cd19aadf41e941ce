"""What a trained enhancer is told beside the audio."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int, UInt8

MaybeLips = UInt8[np.ndarray | Array, "*batch frame height width"] | tuple[()]


class Cue(NamedTuple):
    """The array, and whom to listen to.

    `azimuths` has a value in degrees for each frame of a 32 ms transform that hops by half, so it
    can follow turns. NaN means that the direction is unknown, and then `positions` are too.
    """

    positions: Float[np.ndarray | Array, "*batch channel 3"]
    microphones: Int[np.ndarray | Array, "*batch"]  # channels beyond this count are padding
    azimuths: Float[np.ndarray | Array, "*batch frame"]
    lips: MaybeLips = ()
