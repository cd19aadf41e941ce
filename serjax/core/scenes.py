"""What a mixture is made from. The input pipeline yields it, and the device mixes it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from serjax.core.cue import MaybeLips


class Room(NamedTuple):
    """An array's responses to two talkers and a noise. A bank is a stack of them."""

    responses: Float[np.ndarray | Array, "*rooms 3 channel tap"]
    direct_paths: Float[np.ndarray | Array, "*rooms 3 channel early_tap"]  # their anechoic twins
    positions: Float[np.ndarray | Array, "*rooms channel 3"]
    microphones: Int[np.ndarray | Array, "*rooms"]  # channels beyond this count are zeros
    azimuths: Float[np.ndarray | Array, "*rooms 3"]  # degrees, from the array's centre
    t60: Float[np.ndarray | Array, "*rooms"]  # seconds

    def first_microphone(self) -> "Room":
        """Of a bank."""
        return self._replace(
            responses=self.responses[:, :, :1],
            direct_paths=self.direct_paths[:, :, :1],
            positions=self.positions[:, :1],
        )


class Judged(NamedTuple):
    """An earlier step's estimates, as the host scored them. An unscored row has zero length."""

    signals: Float[np.ndarray, "batch 2 sample"]  # the target, then the estimate
    lengths: Int[np.ndarray, " batch"]
    quality: Float[np.ndarray, " batch"]


class Scenes(NamedTuple):
    """Rows past the last example are padding: zero length and zero weight."""

    sounds: Float[np.ndarray | Array, "*batch 3 sample"]  # the talker, an interferer, a noise
    lengths: Int[np.ndarray | Array, "*batch"]  # of the talker's clip; the others fill the row
    rooms: Room
    weights: Float[np.ndarray | Array, "*batch"]
    lips: MaybeLips = ()  # the talker's
    judged: Judged | tuple[()] = ()
