"""The two decoders behind `open_audio`: libsndfile for plain sound files, FFmpeg for the rest."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import soundfile
from jaxtyping import Float32

from serjax.core.errors import InputError
from serjax.core.files import LFS_STUB

if TYPE_CHECKING:
    import av

# MP3 is left to FFmpeg, since libsndfile stops at an estimate of its length.
_LIBSNDFILE_MAGIC = (
    b"RIFF",
    b"RF64",
    b"riff",
    b"fLaC",
    b"OggS",
    b"FORM",
    b"caff",
    b"NIST",
    b".snd",
)
_UNKNOWN_LENGTH = 2**63 - 1
_WRONG_SIZE = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)")
_SEEK_LEAD_SECONDS = 1.0  # lossy frames depend on the ones before them
_DURATION_TOLERANCE_SECONDS = 0.25


class Decoder(Protocol):
    rate: int
    channels: int

    def skip(self, samples: int) -> None:
        """Moves past the first samples. Comes before any `read`."""

    def read(self, samples: int) -> Float32[np.ndarray, "channels samples"]:
        """The next samples; fewer only at the end of the file."""


@contextlib.contextmanager
def open_decoder(path: Path) -> Iterator[Decoder]:
    file = _open_sound_file(path) if _first_bytes(path).startswith(_LIBSNDFILE_MAGIC) else None
    if file is not None:
        with file:
            yield _SoundFileDecoder(path, file)
        return
    with open_container(path) as container:
        yield _FFmpegDecoder(path, container)


def open_container(path: Path) -> "av.container.InputContainer":
    import av

    _first_bytes(path)
    try:
        # The prefix and the list keep a name with a colon, or a playlist, from being a URL.
        return av.open(f"file:{path}", container_options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise InputError(f"{path}: is not audio, or is corrupt or truncated") from error


@contextlib.contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """FFmpeg's."""
    import av

    try:
        yield
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"{path}: is corrupt or truncated") from error


def _first_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
        with path.open("rb", buffering=0) as file:
            head = file.read(len(LFS_STUB))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not head:
        raise InputError(f"{path}: the file is empty")
    if head == LFS_STUB:
        raise InputError(f"{path}: is a Git LFS stub, not audio; run `git lfs pull`")
    return head


def _open_sound_file(path: Path) -> soundfile.SoundFile | None:
    """None for what only FFmpeg reads: other codecs, and streams that never got their length."""
    try:
        file = soundfile.SoundFile(bytes(path))
    except soundfile.LibsndfileError:
        return None
    if 0 < file.frames < _UNKNOWN_LENGTH or _is_cut_short(file):
        return file
    file.close()
    return None


def _is_cut_short(file: soundfile.SoundFile) -> bool:
    """libsndfile takes a cut file for a shorter one, and says so only in its log."""
    log = file.extra_info
    if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
        return True
    sizes = ((int(declared), int(present)) for declared, present in _WRONG_SIZE.findall(log))
    return any(
        declared > present + 1 and not _is_placeholder(declared) for declared, present in sizes
    )


def _is_placeholder(size: int) -> bool:
    """Programs that write to a pipe declare about 2 or 4 GiB, since they cannot know."""
    return min(abs(size - 2**31), abs(size - 2**32)) <= 2**16


class _SoundFileDecoder:
    def __init__(self, path: Path, file: soundfile.SoundFile) -> None:
        if _is_cut_short(file):
            raise InputError(f"{path}: is truncated")
        self.rate, self.channels = file.samplerate, file.channels
        self._path, self._file, self._left = path, file, file.frames

    def skip(self, samples: int) -> None:
        if samples < self._left:
            with self._naming_errors():
                self._file.seek(samples)
        self._left = max(self._left - samples, 0)

    def read(self, samples: int) -> Float32[np.ndarray, "channels samples"]:
        wanted = min(samples, self._left)
        with self._naming_errors():
            block = self._file.read(wanted, dtype="float32", always_2d=True)
        if len(block) < wanted:
            raise InputError(f"{self._path}: is corrupt or truncated")
        self._left -= wanted
        return block.T

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except soundfile.LibsndfileError as error:
            raise InputError(f"{self._path}: is corrupt or truncated") from error


class _FFmpegDecoder:
    def __init__(self, path: Path, container: "av.container.InputContainer") -> None:
        if not container.streams.audio:
            raise InputError(f"{path}: has no audio track")
        self._path, self._container, self._stream = path, container, container.streams.audio[0]
        self._frames = self._decode()
        first = next(self._frames, None)
        if first is None:
            raise InputError(f"{path}: has no samples")
        # Headers can misstate both, as HE-AAC's do.
        self.rate, self.channels = first.sample_rate, first.layout.nb_channels
        self._origin = first.time
        self._pending = self._samples(first)

    def skip(self, samples: int) -> None:
        lead_in = samples / self.rate - _SEEK_LEAD_SECONDS
        if lead_in > 0 and self._origin is not None and self._stream.time_base:
            with naming_errors(self._path):
                tick = int((self._origin + lead_in) / self._stream.time_base)
                self._container.seek(tick, stream=self._stream)
            self._frames, self._pending = self._decode(), self._pending[:0]
            for landed in itertools.islice(self._frames, 1):
                if landed.time is None:
                    raise InputError(f"{self._path}: has no time stamps to find a span by")
                self._pending = self._samples(landed)
                samples -= round((landed.time - self._origin) * self.rate)
        while samples > 0 and (skipped := self.read(min(samples, self.rate)).shape[1]):
            samples -= skipped

    def read(self, samples: int) -> Float32[np.ndarray, "channels samples"]:
        parts, count = [self._pending], len(self._pending)
        while count < samples and (frame := next(self._frames, None)) is not None:
            parts.append(self._samples(frame))
            count += frame.samples
        joined = np.concatenate(parts)
        self._pending = joined[samples:]
        return joined[:samples].T

    def _samples(self, frame: "av.AudioFrame") -> Float32[np.ndarray, "samples channels"]:
        return np.asarray(frame.to_ndarray(), np.float32).reshape(-1, self.channels)

    def _decode(self) -> Iterator["av.AudioFrame"]:
        import av

        to_float = av.AudioResampler(format="flt")
        frame = None
        with naming_errors(self._path):
            for frame in self._container.decode(self._stream):
                yield from to_float.resample(frame)
        if frame is not None and frame.time is not None:
            end = frame.time + frame.samples / frame.sample_rate
            if end < self._declared_seconds() - _DURATION_TOLERANCE_SECONDS:
                raise InputError(f"{self._path}: is truncated")

    def _declared_seconds(self) -> float:
        """The track's length where a header states it. Elsewhere FFmpeg estimates, so 0."""
        stream, kind = self._stream, self._container.format.name
        # An MP3 has a start time only if it has a Xing header.
        if "mp4" in kind or (kind == "mp3" and stream.start_time):
            return float((stream.duration or 0) * (stream.time_base or 0))
        if "matroska" in kind and len(self._container.streams) == 1:
            return (self._container.duration or 0) / 1e6
        return 0.0
