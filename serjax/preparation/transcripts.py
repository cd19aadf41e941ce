"""`prepare --transcribe`: words for the clips that have none."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.geometry import Positions
from serjax.inference.enhancer import enhance
from serjax.inference.transcription import when_needed
from serjax.preparation.clips import Loaded
from serjax.records.schema import FULL_SCALE, Example

_HELD_BYTES = 64 << 20  # of audio, among which clips of one length are batched


def transcribed(takes: Iterable[Loaded], name: str, array: Positions | None) -> Iterator[Loaded]:
    transcriber, takes = when_needed(name), iter(takes)
    while group := list(_next_group(takes)):
        mute = {i: x.example for i, x in enumerate(group) if x.example and not x.example.text}
        mute = {i: example for i, example in mute.items() if example.audio.samples.size}
        texts = transcriber().each(_talker(x, array) for x in mute.values()) if mute else []
        for (place, example), text in zip(mute.items(), texts, strict=True):
            spoken = dataclasses.replace(example, text=text, transcribed=True)
            group[place] = dataclasses.replace(group[place], example=spoken)
        yield from group


def _next_group(takes: Iterator[Loaded]) -> Iterator[Loaded]:
    held = 0
    for take in takes:
        yield take
        held += take.example.audio.samples.nbytes if take.example else 0
        if held >= _HELD_BYTES:
            return


def _talker(example: Example, array: Positions | None) -> np.ndarray:
    audio = example.audio.samples.T * np.float32(example.audio.gain / FULL_SCALE)
    direction = None if array is None or math.isnan(example.direction) else example.direction
    return enhance(audio, SAMPLE_RATE, array, direction)
