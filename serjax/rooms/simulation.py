"""One room's responses, by the image method."""

import math

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE, SPEED_OF_SOUND
from serjax.core.geometry import Positions
from serjax.core.scenes import Room
from serjax.rooms.arrays import MOST_MICROPHONES, draw_array
from serjax.rooms.config import RoomsConfig
from serjax.rooms.layouts import Layout, draw_layout

_SPARE_METRES = 4  # for the array's own size, and for the filters that delay by part of a sample


def simulate_room(config: RoomsConfig, array: Positions | None, seed: tuple[int, ...]) -> Room:
    """With no `array`, one is drawn and padded. Shapes depend on the config alone."""
    random = np.random.default_rng(seed)
    positions = draw_array(random) if array is None else array
    layout = draw_layout(config, positions, random)
    channels = MOST_MICROPHONES if array is None else len(array)
    farthest = math.hypot(config.distance[1], max(map(abs, config.rise))) + _SPARE_METRES
    early = math.ceil(farthest / SPEED_OF_SOUND * SAMPLE_RATE)
    taps = early + math.ceil(config.t60[1] * SAMPLE_RATE)
    return Room(
        _responses(layout, config.order, (3, channels, taps)),
        _responses(layout, 0, (3, channels, early)),
        np.pad(positions, ((0, channels - len(positions)), (0, 0))).astype(np.float32),
        np.asarray(len(positions), np.int32),
        layout.azimuths.astype(np.float32),
        np.asarray(layout.t60, np.float32),
    )


def _responses(
    layout: Layout, order: int, shape: tuple[int, int, int]
) -> Float[np.ndarray, "source channel tap"]:
    import pyroomacoustics

    # Its threads add up their shares, so their number would change the last digits.
    pyroomacoustics.constants.set("num_threads", 1)
    walls = pyroomacoustics.Material(layout.absorption)
    room = pyroomacoustics.ShoeBox(layout.size, SAMPLE_RATE, max_order=order, materials=walls)
    for source in layout.sources:
        room.add_source(source)
    room.add_microphone_array(layout.microphones.T)
    room.compute_rir()
    # Half precision rounds 66 dB under each tap, and halves what each step must send to the device.
    responses = np.zeros(shape, np.float16)
    for channel, heard in enumerate(room.rir):
        for source, response in enumerate(heard):
            responses[source, channel, : len(response)] = response[: shape[2]]
    return responses
