"""A folder of measured responses as a bank of rooms."""

import collections
import hashlib
import itertools
import os
from pathlib import Path

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.geometry import load_array
from serjax.core.scenes import Room
from serjax.media.audio import find_sound_files, resample
from serjax.media.recording import Recording
from serjax.rooms.config import RoomsConfig
from serjax.rooms.measured import Source, analyse, draw_rooms

_MOST_SECONDS = 30  # a longer file is no response
_SHARES = (slice(2, None), slice(1, 2), slice(0, 1))  # for training, validation and test
_MOST_DRAWS_A_FILE = 8


def measured_bank(config: RoomsConfig, count: int, part: int, seed: int) -> Room:
    """With three rooms or more, each of a fold's three parts has its own. Fewer are shared."""
    folder, array = Path(config.measured or "").expanduser(), load_array(config.array)
    files = collections.defaultdict(list)
    for path in find_sound_files(folder):
        files[path.parent].append(path)
    chosen = list(files)[_SHARES[part]] if len(files) >= len(_SHARES) else list(files)
    rooms = {room: [_source(path, config, array) for path in files[room]] for room in chosen}
    count = min(count, _MOST_DRAWS_A_FILE * sum(map(len, rooms.values())) or 1)
    drawn = itertools.islice(draw_rooms(rooms, array, config, (part, seed)), count)
    return Room(*map(np.stack, zip(*drawn, strict=True)))


def measured_fingerprint(config: RoomsConfig) -> str | None:
    if not config.measured:
        return None
    hashed, folder = hashlib.sha256(), Path(config.measured).expanduser()
    for path in find_sound_files(folder):
        hashed.update(os.fsencode(path.relative_to(folder)) + path.read_bytes())
    return hashed.hexdigest()[:16]


def _source(path: Path, config: RoomsConfig, array: np.ndarray) -> Source:
    blocks = []
    with Recording((path,), config.channels).open() as stream:
        for block in stream.blocks:
            blocks.append(block)
            if sum(each.shape[1] for each in blocks) > _MOST_SECONDS * stream.rate:
                raise InputError(f"{path}: is over {_MOST_SECONDS} s long, so no room response")
    return analyse(resample(np.hstack(blocks), stream.rate, SAMPLE_RATE), array, path)
