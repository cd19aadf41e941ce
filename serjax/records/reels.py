"""Face or lip crops beside the shards: one file of JPEG pictures, each after its length."""

import dataclasses
import hashlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt8

from serjax.core.errors import InputError
from serjax.core.pictures import FACE_SHAPE, LIP_SHAPE

SHAPES = {"faces": FACE_SHAPE, "lips": LIP_SHAPE}

_LENGTH_BYTES = 4
_HELD_BYTES = 2 << 20  # a longer clip's pictures wait on disk


def reel_file(kind: str) -> str:
    return f"{kind}.jpegs"


class Spool:
    """One example's pictures on their way into the records."""

    def __init__(self, folder: str | None = None) -> None:
        self._file = tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=folder)  # noqa: SIM115
        self._hash = hashlib.sha256()
        self.frames = self.found = 0

    def add(self, jpeg: bytes) -> None:
        framed = len(jpeg).to_bytes(_LENGTH_BYTES, "little") + jpeg
        self._file.write(framed)
        self._hash.update(framed)
        self.frames, self.found = self.frames + 1, self.found + bool(jpeg)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:32]

    def move_to(self, path: Path) -> list[int]:
        """Appends the pictures, and gives their row of a `Reel`."""
        with self._file as source, path.open("ab") as target:
            offset, size = target.tell(), source.tell()
            source.seek(0)
            shutil.copyfileobj(source, target)
        return [offset, size, self.frames, self.found]

    def __del__(self) -> None:
        self._file.close()


@dataclasses.dataclass(frozen=True, eq=False)
class Reel:
    path: Path
    shape: tuple[int, ...]  # of one picture
    rate: float
    fingerprint: str
    offsets: Int[np.ndarray, " examples"]
    sizes: Int[np.ndarray, " examples"]  # in bytes
    frames: Int[np.ndarray, " examples"]
    found: Int[np.ndarray, " examples"]  # the frames that have a face

    def pictures(
        self, example: int, frames: Int[np.ndarray, " frames"]
    ) -> UInt8[np.ndarray, "frames ..."]:
        """Those with no face, or beyond the example's last, are zeros."""
        from serjax.media.crops import decoded  # OpenCV, which records of sound never need

        data = np.fromfile(self.path, np.uint8, self.sizes[example], offset=self.offsets[example])
        jpegs, place = {}, 0
        for frame in range(min(self.frames[example], frames.max(initial=0) + 1)):
            start = place + _LENGTH_BYTES
            place = start + int.from_bytes(data[place:start].tobytes(), "little")
            jpegs[frame] = data[start:place]
        pictures = np.zeros((len(frames), *self.shape), np.uint8)
        try:
            for row, frame in enumerate(frames.tolist()):
                pictures[row] = decoded(bytes(jpegs.get(frame, b"")), self.shape)
        except InputError as error:
            raise InputError(f"{self.path}: {error}; copy or prepare the records again") from error
        return pictures
