"""The index beside the shards: everything about each example but its audio, and where that is."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Bool, Float, Float32, Int, Shaped

from serjax.core.errors import InputError
from serjax.core.files import read_json, read_versioned
from serjax.records.reels import SHAPES, Reel, reel_file
from serjax.records.schema import (
    FORMAT_VERSION,
    FULL_SCALE,
    HEADER_FILE,
    INDEX_FILE,
    SAMPLE_TYPE,
)

# As fixed-width strings, one long transcript would widen every row.
_COLUMN_TYPES = {"texts": object, "directions": np.float32, "gains": np.float32}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Records:
    """Prepared records. The columns have one row an example, in the order of the shards."""

    folder: Path
    fingerprint: str  # of the content, wherever the corpus and the records lie
    corpus: str
    channels: int
    array: Float[np.ndarray, "channels 3"] | None
    folds: tuple[tuple[str, ...], ...] | None  # the published test speakers of each fold
    shard_paths: list[Path]

    paths: Shaped[np.ndarray, " examples"]
    speakers: Shaped[np.ndarray, " examples"]
    labels: Shaped[np.ndarray, " examples"]
    texts: Shaped[np.ndarray, " examples"]
    sexes: Shaped[np.ndarray, " examples"]
    splits: Shaped[np.ndarray, " examples"]  # "", "train", "validation" or "test"
    directions: Float32[np.ndarray, " examples"]  # degrees, or NaN
    digests: Shaped[np.ndarray, " examples"]
    lengths: Int[np.ndarray, " examples"]  # samples; zero if it has no sound
    transcribed: Shaped[np.ndarray, " examples"]  # whether the text is from speech recognition
    gains: Float32[np.ndarray, " examples"]
    shards: Int[np.ndarray, " examples"]
    offsets: Int[np.ndarray, " examples"]  # of the audio's first byte in its shard
    conditions: dict[str, Float[np.ndarray, " examples"]]  # a mixture's SNR and such, or NaN
    reels: dict[str, Reel]  # `faces` and `lips`, if any example has them
    copies: int  # of each stored example, next to each other

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"<{len(self)} {self.corpus} records in {self.folder}>"

    def repeated(self, copies: int) -> "Records":
        """Each example so many times over, as when each copy is heard in a mixture of its own."""
        if copies < 2:
            return self
        records = _with_repeated_rows(self, copies)
        paths = [f"{path}#{number}" for path in self.paths for number in range(1, copies + 1)]
        return dataclasses.replace(
            records,
            paths=np.array(paths),
            conditions={name: x.repeat(copies) for name, x in self.conditions.items()},
            reels={name: _with_repeated_rows(x, copies) for name, x in self.reels.items()},
            copies=copies,
        )

    def has(self, kind: str) -> Bool[np.ndarray, " examples"]:
        """Which examples have some crop of this kind."""
        return self.reels[kind].found > 0 if kind in self.reels else np.zeros(len(self), bool)

    def audio(self, row: int) -> Float32[np.ndarray, "channels samples"]:
        """One example's true values."""
        samples = np.fromfile(
            self.shard_paths[self.shards[row]],
            SAMPLE_TYPE,
            count=self.lengths[row] * self.channels,
            offset=self.offsets[row],
        )
        return samples.reshape(-1, self.channels).T * (self.gains[row] / FULL_SCALE)


def _with_repeated_rows[Table: (Records, Reel)](table: Table, copies: int) -> Table:
    columns = {k: v for k, v in vars(table).items() if isinstance(v, np.ndarray) and v.ndim == 1}
    repeated: dict[str, Any] = {name: x.repeat(copies) for name, x in columns.items()}
    return dataclasses.replace(table, **repeated)


def open_records(path: epath.PathLike) -> Records:
    folder = Path(path).absolute()
    if not (folder / HEADER_FILE).is_file():
        cause = "holds no serjax records" if folder.exists() else "no such folder"
        raise InputError(f"{path}: {cause}; `serjax prepare` makes records")
    header = read_versioned(folder / HEADER_FILE, FORMAT_VERSION)
    for name, size in header["sizes"].items():
        file = folder / name
        if not file.is_file() or file.stat().st_size != size:
            raise InputError(f"{file}: is missing or truncated; copy or prepare the records again")
    index = read_json(folder / INDEX_FILE)
    rows = index.pop("conditions", [])
    reels = {
        kind: Reel(
            folder / reel_file(kind),
            SHAPES[kind],
            facts["rate"],
            facts["fingerprint"],
            *np.array(index.pop(kind)).T,
        )
        for kind, facts in header.get("reels", {}).items()
    }
    index.setdefault("transcribed", [False] * len(index["paths"]))
    conditions = {k: np.array([row.get(k) for row in rows], float) for k in set().union(*rows)}
    columns = {name: np.array(cells, _COLUMN_TYPES.get(name)) for name, cells in index.items()}
    return Records(
        folder=folder,
        fingerprint=header["fingerprint"],
        corpus=header["corpus"],
        channels=header["channels"],
        array=None if header["array"] is None else np.array(header["array"]),
        folds=None if header["folds"] is None else tuple(map(tuple, header["folds"])),
        shard_paths=[folder / name for name in header["shards"]],
        conditions=conditions,
        reels=reels,
        copies=1,
        **columns,
    )
