"""From the files of a take to what records store, on every core."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from serjax.core.audio import SAMPLE_RATE
from serjax.core.channels import live_channels
from serjax.core.errors import InputError
from serjax.core.geometry import ArraySpec, Positions, microphone_tracks
from serjax.core.machine import map_ahead, usable_cores
from serjax.corpora.listing import Clip, Skip
from serjax.media.audio import AudioReader, open_audio, resample
from serjax.media.recording import Block, Stream
from serjax.preparation.faces import FaceReader
from serjax.records.reels import Spool
from serjax.records.schema import Example, StoredAudio, no_audio, quantize

MAX_MINUTES = 10
_SILENT_RANGE = 1e-9
_BLOCK_SAMPLES, _HELD_BLOCKS = 1 << 17, 12


@dataclass(frozen=True)
class Microphones:
    array: ArraySpec  # a preset's name also says which tracks they are
    positions: Positions

    def rows(self, channels: int) -> slice | list[int]:
        if tracks := microphone_tracks(self.array, channels):
            return [track - 1 for track in tracks]
        if channels != len(self.positions):
            raise InputError(f"has {channels} channels, but the array has {len(self.positions)}")
        return slice(None)


@dataclass(frozen=True)
class Loaded:
    """The take's first usable clip, if it has one, and the clips that failed before it."""

    example: Example | None
    name: str
    skips: list[Skip]
    remarks: list[Skip]  # on a take that is kept, but lacks its sound or its faces


def load_takes(
    takes: Iterable[list[Clip]], microphones: Microphones | None, faces: FaceReader | None
) -> Iterator[Loaded]:
    """Loads takes in order, only a few ahead of the caller. The decoders release the GIL."""
    load = functools.partial(_load_take, microphones=microphones, faces=faces)
    return map_ahead(load, takes, usable_cores(), 4 * usable_cores())


def _load_take(
    take: list[Clip], microphones: Microphones | None, faces: FaceReader | None
) -> Loaded:
    skips, audio = [], None
    for clip in take:
        try:
            audio = _stored(clip, microphones)
            break
        except InputError as error:
            skips.append(_skip(clip.name, clip.path, error))
    crops, remarks = _crops(take, faces) if faces else ({}, [])
    if audio is None:
        if "faces" not in crops:
            return Loaded(None, take[0].name, skips, [])
        clip, audio = take[0], no_audio(crops["faces"].digest, _channels(microphones))
        skips, remarks = [], skips + remarks
    direction = math.nan if clip.direction is None else clip.direction
    facts = clip.speaker, clip.label, clip.text, clip.sex, clip.split, direction, clip.conditions
    return Loaded(Example(audio, str(clip.path), *facts, crops=crops), clip.name, skips, remarks)


def _crops(take: list[Clip], faces: FaceReader) -> tuple[dict[str, Spool], list[Skip]]:
    remarks = []
    for footage in filter(None, (clip.footage for clip in take)):
        try:
            crops, remark = faces(footage, MAX_MINUTES)
        except InputError as error:
            remarks.append(_skip(str(footage.path), footage.path, error))
        else:
            return crops, [Skip(str(footage.path), remark)] * bool(remark)
    return {}, remarks


def _skip(name: str, path: Path, error: InputError) -> Skip:
    return Skip(name, str(error).removeprefix(f"{path}: "))


def _channels(microphones: Microphones | None) -> int:
    return len(microphones.positions) if microphones else 1


def _stored(clip: Clip, microphones: Microphones | None) -> StoredAudio:
    if clip.has_sound:
        return quantize(_read(clip, microphones))
    return no_audio(f"{clip.split} {clip.path.name} {clip.text}", _channels(microphones))


def _read(clip: Clip, microphones: Microphones | None) -> Float32[np.ndarray, "channels samples"]:
    with open_audio(clip.path) as reader:
        rows = microphones.rows(reader.channels) if microphones else slice(None)
        blocks = _within_limit(reader, clip, rows)
        opening = list(itertools.islice(blocks, _HELD_BLOCKS + 1))
        rate = reader.rate
        if len(opening) > _HELD_BLOCKS:  # a long clip is never held whole at its own rate
            whole = itertools.chain((opening.pop(0) for _ in range(len(opening))), blocks)
            stream = Stream(clip.name, rate, len(opening[0]), whole).resampled(SAMPLE_RATE)
            opening, rate = list(stream.blocks), SAMPLE_RATE
    audio = np.concatenate(opening, axis=1)
    del opening
    if microphones is None and len(audio) > 1:
        audio = audio[live_channels(audio)].mean(axis=0, keepdims=True)
    if np.ptp(audio, axis=1).max() < _SILENT_RANGE:
        raise InputError("is silent")
    audio = resample(audio, rate, SAMPLE_RATE)
    if not audio.size:
        raise InputError("has no samples")
    return audio


def _within_limit(reader: AudioReader, clip: Clip, rows: slice | list[int]) -> Iterator[Block]:
    length = 0
    for block in reader.blocks(_BLOCK_SAMPLES, clip.start, clip.end):
        if (length := length + block.shape[1]) > MAX_MINUTES * 60 * reader.rate:
            raise InputError(
                f"is longer than {MAX_MINUTES} minutes; cut it with a manifest's start and end"
            )
        yield block[rows]
