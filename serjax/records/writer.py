"""Writes TFRecord shards that TFDS opens, and the index that finds audio in them."""

import hashlib
import json
import math
import struct
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from jaxtyping import Float

from serjax.core.files import write_json
from serjax.core.pictures import FACE_RATE, LIP_RATE
from serjax.records.reels import SHAPES, reel_file
from serjax.records.schema import (
    FORMAT_VERSION,
    HEADER_FILE,
    INDEX_FILE,
    SHARD_PREFIX,
    TEXT_FEATURES,
    TFDS_INFO_FILE,
    TFDS_NAME,
    TFDS_SPLIT,
    Example,
    tfds_features,
)

SHARD_BYTES = 256 * 2**20
_CONTENT_COLUMNS = ("digests", "speakers", "labels", "texts", "sexes", "splits", "directions")


@dataclass
class _Record:
    shard: int
    start: int
    size: int
    audio_start: int  # from the record's start
    cells: dict[str, Any]
    crops: dict[str, tuple[str, list[int]]]  # each kind's digest, and its row of a `Reel`


class RecordsWriter:
    """Fills an empty folder. It holds records only once `finish` has written the header."""

    def __init__(
        self,
        folder: Path,
        corpus: str,
        array: Float[np.ndarray, "channels 3"] | None = None,
        folds: Sequence[Sequence[str]] | None = None,
        face_rate: float = FACE_RATE,
    ) -> None:
        self._folder, self._rates = folder, {"faces": face_rate, "lips": LIP_RATE}
        self._header: dict[str, Any] = {
            "corpus": corpus,
            "channels": 1 if array is None else len(array),
            "array": None if array is None else np.asarray(array, float).tolist(),
            "folds": folds,
        }
        self._features = tfds_features(self._header["channels"])
        self._records: list[_Record] = []
        self._shard = self._shard_size = 0

    def add(self, example: Example) -> None:
        record, audio_start = _encode(example, self._features)
        if self._shard_size >= SHARD_BYTES:
            self._shard, self._shard_size = self._shard + 1, 0
        with self._unfinished(self._shard).open("ab") as file:
            file.write(record)
        crops = {
            kind: (spool.digest, spool.move_to(self._folder / reel_file(kind)))
            for kind, spool in example.crops.items()
        }
        place = self._shard, self._shard_size, len(record), audio_start
        self._records.append(_Record(*place, _cells(example), crops))
        self._shard_size += len(record)

    def finish(self, without: Collection[int] = ()) -> None:
        """Writes the index and the header, `without` some examples, counted as they were added."""
        kept = [record for number, record in enumerate(self._records) if number not in without]
        for shard in {self._records[number].shard for number in without}:
            _close_gaps(self._unfinished(shard), [each for each in kept if each.shard == shard])
        counts = Counter(record.shard for record in kept)
        shards = self._name_shards(counts)
        columns = {name: [record.cells[name] for record in kept] for name in kept[0].cells}
        columns["shards"] = np.searchsorted(list(counts), [each.shard for each in kept]).tolist()
        columns["offsets"] = [record.start + record.audio_start for record in kept]
        for name in ("conditions", "transcribed"):
            if not any(columns[name]):
                del columns[name]
        reels = self._describe_reels(kept, columns)
        write_json(self._folder / INDEX_FILE, columns)
        files = [*shards, INDEX_FILE, *map(reel_file, reels)]
        sizes = {name: (self._folder / name).stat().st_size for name in files}
        self._describe_to_tfds(list(counts.values()), sum(record.size for record in kept))
        content = [self._header, *(columns[name] for name in _CONTENT_COLUMNS)]
        header = {"format_version": FORMAT_VERSION, "fingerprint": _hashed(content), **self._header}
        header |= {"shards": shards, "sizes": sizes, "reels": reels}
        write_json(self._folder / HEADER_FILE, header)

    def _describe_reels(self, kept: list[_Record], columns: dict[str, Any]) -> dict[str, Any]:
        """Each has a fingerprint of its own, so that work on the sound alone outlasts it."""
        reels = {}
        for kind in SHAPES:
            digests, rows = zip(*(x.crops.get(kind, ("", [0] * 4)) for x in kept), strict=True)
            if any(digests):
                columns[kind] = rows
                reels[kind] = {"rate": self._rates[kind], "fingerprint": _hashed(digests)}
        return reels

    def _unfinished(self, shard: int) -> Path:
        return self._folder / f"shard-{shard}"

    def _name_shards(self, used: Collection[int]) -> list[str]:
        names: list[str] = []
        for shard in range(self._shard + 1):
            if shard in used:
                names.append(f"{SHARD_PREFIX}{len(names):05}-of-{len(used):05}")
                self._unfinished(shard).rename(self._folder / names[-1])
            else:
                self._unfinished(shard).unlink()
        return names

    def _describe_to_tfds(self, shard_lengths: list[int], size: int) -> None:
        # TFDS's own `write_metadata` imports TensorFlow, which takes longer than the rest.
        self._features.save_config(self._folder)
        split = {"name": TFDS_SPLIT, "shardLengths": shard_lengths, "numBytes": size}
        info = {"name": TFDS_NAME, "version": f"{FORMAT_VERSION}.0.0", "fileFormat": "tfrecord"}
        write_json(self._folder / TFDS_INFO_FILE, {**info, "splits": [split]})


def _hashed(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def _cells(example: Example) -> dict[str, Any]:
    return {
        "paths": example.path,
        "speakers": example.speaker,
        "labels": example.label,
        "texts": example.text,
        "sexes": example.sex,
        "splits": example.split,
        "directions": None if math.isnan(example.direction) else example.direction,
        "digests": example.audio.digest,
        "lengths": len(example.audio.samples),
        "gains": example.audio.gain,
        "conditions": dict(example.conditions),
        "transcribed": example.transcribed,
    }


def _encode(example: Example, features: Any) -> tuple[bytes, int]:
    """The example as a TFRecord, and where its raw audio starts in that."""
    values = {name: getattr(example, name).encode(errors="replace") for name in TEXT_FEATURES}
    values |= {"audio": example.audio.samples, "gain": example.audio.gain}
    payload = features.serialize_example({**values, "direction": example.direction})
    length = struct.pack("<Q", len(payload))
    head = length + _checksum(length)
    audio_start = len(head) + payload.index(example.audio.samples.tobytes())
    return b"".join((head, payload, _checksum(payload))), audio_start


def _checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _close_gaps(shard: Path, records: list[_Record]) -> None:
    end = 0
    with shard.open("r+b") as file:
        for record in records:
            if record.start != end:
                file.seek(record.start)
                data = file.read(record.size)
                record.start = file.seek(end)
                file.write(data)
            end += record.size
        file.truncate(end)
