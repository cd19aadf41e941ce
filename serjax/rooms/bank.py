"""Many rooms, made on every core and kept on disk."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import filelock
import joblib
import numpy as np

from serjax.core.config import to_plain
from serjax.core.files import atomic
from serjax.core.geometry import Positions, load_array
from serjax.core.machine import usable_cores
from serjax.core.progress import progress_bar
from serjax.core.scenes import Room
from serjax.rooms.arrays import draw_array
from serjax.rooms.config import ANY_ARRAY, RoomsConfig
from serjax.rooms.layouts import draw_layout
from serjax.rooms.simulation import simulate_room

_VERSION = 1  # part of a stored bank's name; raise it when the same config gives other rooms
_FEWEST_FOR_A_WORKER = 4  # rooms, since a worker takes seconds to start


def bank_array(config: RoomsConfig) -> Positions | None:
    return None if config.array == ANY_ARRAY else load_array(config.array)


def check_rooms(config: RoomsConfig) -> None:
    """Refuses rooms that cannot exist, before any work."""
    random, array = np.random.default_rng(0), bank_array(config)
    if not config.measured:
        draw_layout(config, draw_array(random) if array is None else array, random)


def simulated_bank(
    config: RoomsConfig, count: int, seed: tuple[int, ...], cache: Path, workers: int | None = None
) -> Room:
    """Rooms that depend on the seed and their number alone, mapped from a file in `cache`."""
    array = bank_array(config)
    settings = to_plain(dataclasses.replace(config, array="", count=1, test_count=1))
    identity = [_VERSION, settings, None if array is None else array.tolist(), count, seed]
    path = cache / f"rooms-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]}.npy"
    with filelock.FileLock(cache / f".{path.stem}.lock"):
        if not path.exists():
            jobs = workers or max(1, min(usable_cores(), count // _FEWEST_FOR_A_WORKER))
            tasks = (joblib.delayed(simulate_room)(config, array, (*seed, n)) for n in range(count))
            _store(path, joblib.Parallel(jobs, return_as="generator")(tasks), count)
    table = np.load(path, mmap_mode="r")
    return Room(*(table[name] for name in Room._fields))


def _store(path: Path, rooms: Iterable[Room], count: int) -> None:
    """Plain writes, since a full disk would kill a process that wrote through a memory map."""
    with atomic(path) as partial, partial.open("wb") as file, progress_bar("Rooms", count) as step:
        for number, room in enumerate(rooms):
            row = np.dtype([(name, x.dtype, x.shape) for name, x in room._asdict().items()])
            if number == 0:
                header = {"descr": row.descr, "fortran_order": False, "shape": (count,)}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.array(tuple(room), row).tobytes())
            step(1)
