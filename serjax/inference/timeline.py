"""A long recording or a live stream as a row of short windows."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.pieces import Audio, cut
from serjax.core.silence import is_silent, is_steady
from serjax.inference.enhancer import Enhancer
from serjax.media.recording import Stream

HEARD_SAMPLES = 3 * SAMPLE_RATE  # about one utterance, ending where the window does
_FILE_STEP, _LIVE_STEP = 2 * SAMPLE_RATE, SAMPLE_RATE


class Window(NamedTuple):
    start: float
    end: float
    direction: float | None
    speech: Audio | None  # what the model should hear, if anybody spoke


def windows(stream: Stream, enhancer: Enhancer) -> Iterator[Window]:
    """They cover the stream with no gap. Each comes as soon as the front-end has put it out."""
    stream, step = stream.resampled(SAMPLE_RATE), _LIVE_STEP if stream.live else _FILE_STEP
    # A network turns steady noise into a faint, uneven one, so the microphones are judged too.
    recorded, copy = itertools.tee(stream.blocks)
    talker, heading = enhancer.follow(dataclasses.replace(stream, blocks=copy))

    def each() -> Iterator[Window]:
        start = 0
        for (end, clean), (_, raw) in zip(
            *(_sliding(x, step) for x in (talker, recorded)), strict=True
        ):
            speech = None if is_silent(clean[-step:]) or is_steady(raw[:, -step:]) else clean
            direction = None if math.isnan(heading()) else heading()
            yield Window(start / SAMPLE_RATE, end / SAMPLE_RATE, direction, speech)
            start = end

    return each()


def _sliding(blocks: Iterable[Audio], step: int) -> Iterator[tuple[int, Audio]]:
    end, heard = 0, None
    for piece in cut(blocks, step, live=True):
        heard = piece if heard is None else np.concatenate([heard, piece], axis=-1)
        end, heard = end + piece.shape[-1], heard[..., -HEARD_SAMPLES:]
        yield end, heard
