"""Raw PCM from a pipe and into one, as `arecord -t raw` writes it and `aplay` reads it."""

import os
import queue
import threading
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from serjax.core.audio import MAX_CHANNELS, as_channels
from serjax.core.errors import InputError, look_up

ENCODINGS: dict[str, np.dtype] = {
    "s16le": np.dtype("<i2"),
    "s32le": np.dtype("<i4"),
    "f32le": np.dtype("<f4"),
}
NAME = "standard input"

_READ_BYTES = 1 << 16
_MOST_WAITING_READS = 1024  # so at most 64 MB
_CONTAINERS = (b"RIFF", b"RF64", b"fLaC", b"OggS")


class PcmReader:
    """Empties the pipe from the start, since a recorder drops sound whenever it has to wait."""

    def __init__(self, descriptor: int, channels: int, encoding: str) -> None:
        if not 1 <= channels <= MAX_CHANNELS:
            raise InputError(f"{NAME}: cannot have {channels} tracks; {MAX_CHANNELS} is the most")
        self._type, self._channels = look_up(ENCODINGS, encoding, "encoding"), channels
        self._reads: queue.Queue[bytes | OSError] = queue.Queue(_MOST_WAITING_READS)
        self._stopped = False
        threading.Thread(target=self._drain, args=(descriptor,), daemon=True).start()

    def stop(self) -> None:
        """Ends the stream after what has arrived. A signal handler may call it."""
        self._stopped = True

    def blocks(self) -> Iterator[Float[np.ndarray, "channels samples"]]:
        """Whatever whole samples have arrived. A cut one at the very end is left out."""
        width, rest, started = self._channels * self._type.itemsize, b"", False
        while data := self._next_read():
            rest += data
            if not started and rest.startswith(_CONTAINERS):
                raise InputError(
                    f"{NAME}: has a file's header; send raw PCM, as arecord -t raw does"
                )
            if count := len(rest) // width:
                samples = np.frombuffer(rest, self._type, count * self._channels)
                # As one row, since a short read can hold fewer samples than channels.
                yield as_channels(samples, NAME).reshape(count, self._channels).T
                rest, started = rest[count * width :], True
        if not started:
            raise InputError(f"{NAME}: has no samples")

    def _next_read(self) -> bytes:
        while True:
            try:
                data = self._reads.get(timeout=0.2)
            except queue.Empty:
                if self._stopped:
                    return b""
                continue
            if isinstance(data, OSError):
                raise InputError(f"{NAME}: {data.strerror}") from data
            return data

    def _drain(self, descriptor: int) -> None:
        try:
            while not self._stopped and (data := os.read(descriptor, _READ_BYTES)):
                self._reads.put(data)
            self._reads.put(b"")
        except OSError as error:
            self._reads.put(error)


def pcm_bytes(block: Float[np.ndarray, " samples"], encoding: str) -> bytes:
    """Integer samples are clipped, since a stream cannot be turned down after the fact."""
    kind = ENCODINGS[encoding]
    if kind.kind == "i":
        limits = np.iinfo(kind)
        block = np.clip(np.rint(block.astype(np.float64) * -limits.min), limits.min, limits.max)
    return block.astype(kind).tobytes()
