"""Audio files in and out, whole or block by block."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from etils import epath
from jaxtyping import Float, Float32

from serjax.core.audio import MAX_CHANNELS, require_finite
from serjax.core.errors import InputError, look_up
from serjax.core.files import atomic
from serjax.media.decoders import Decoder, open_decoder

SOUND_SUFFIXES = frozenset(
    {".wav", ".flac", ".aif", ".aiff", ".au", ".caf", ".rf64", ".sph", ".w64"}
    | {".aac", ".amr", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wma"}
)
VIDEO_SUFFIXES = frozenset(
    {".avi", ".flv", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"}
    | {".3gp", ".m2ts", ".m4v", ".mts", ".ogv", ".wmv"}
)
AUDIO_SUFFIXES = SOUND_SUFFIXES | VIDEO_SUFFIXES

_READ_SAMPLES = 1 << 18
# Annotated end times are rounded, so they may pass the end of the file by this many seconds.
_END_TOLERANCE = 0.1


@dataclass(frozen=True)
class AudioReader:
    """An open file, to be read once."""

    path: Path
    _decoder: Decoder

    @property
    def rate(self) -> int:
        return self._decoder.rate

    @property
    def channels(self) -> int:
        return self._decoder.channels

    def blocks(
        self, samples: int, start: float | None = None, end: float | None = None
    ) -> Iterator[Float32[np.ndarray, "channels samples"]]:
        """Blocks from `start` to `end`, in seconds. Only the last is shorter than `samples`."""
        first = position = round((start or 0) * self.rate)
        stop = None if end is None else round(end * self.rate)
        if first < 0 or (stop is not None and stop <= first):
            raise InputError(f"{self.path}: {start or 0} s to {end} s is not a span of time")
        if first:
            self._decoder.skip(first)
        while wanted := samples if stop is None else min(samples, stop - position):
            block = self._decoder.read(wanted)
            if block.size:
                require_finite(block, self.path)
                position += block.shape[1]
                yield block
            if block.shape[1] < wanted:
                break
        if position == first:
            raise InputError(
                f"{self.path}: has no samples" + (f" after {start} s" if first else "")
            )
        if stop is not None and stop - position > _END_TOLERANCE * self.rate:
            raise InputError(f"{self.path}: ends at {position / self.rate:.2f} s, before {end} s")


@contextlib.contextmanager
def open_audio(path: epath.PathLike) -> Iterator[AudioReader]:
    """Opens a sound file, or a video's first audio track, whatever its suffix says."""
    path = Path(path)
    with open_decoder(path) as decoder:
        if decoder.channels > MAX_CHANNELS:
            raise InputError(f"{path}: has {decoder.channels} channels; {MAX_CHANNELS} is the most")
        yield AudioReader(path, decoder)


def find_sound_files(folder: Path) -> list[Path]:
    """At any depth and in a fixed order, without hidden ones."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    named = (
        path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in SOUND_SUFFIXES
    )
    return [path for path in named if path.is_file()]


def read_audio(
    path: epath.PathLike, start: float | None = None, end: float | None = None
) -> tuple[Float32[np.ndarray, "channels samples"], int]:
    """The samples from `start` to `end`, in seconds, and their rate."""
    with open_audio(path) as reader:
        blocks = list(reader.blocks(_READ_SAMPLES, start, end))
        return np.ascontiguousarray(np.concatenate(blocks, axis=1)), reader.rate


def resample(
    audio: Float[np.ndarray, "*leading samples"], rate: float, new_rate: float
) -> Float[np.ndarray, "*leading new_samples"]:
    if not 0 < rate < np.inf:
        raise InputError(f"the sample rate must be positive, not {rate}")
    if rate == new_rate:
        return audio
    columns = soxr.resample(audio.reshape(-1, audio.shape[-1]).T, rate, new_rate)
    return np.ascontiguousarray(columns.T).reshape(*audio.shape[:-1], len(columns))


# Suffix to libsndfile's format and subtype.
_ENCODINGS = {
    ".wav": ("WAV", "FLOAT"),
    ".rf64": ("RF64", "FLOAT"),
    ".flac": ("FLAC", "PCM_24"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
}
_WRITE_SAMPLES = 1 << 16  # libvorbis overflows the stack on very long blocks
_WAV_SAMPLES = 2**30 - 1024  # a WAV header counts bytes in 32 bits


@dataclass
class AudioWriter:
    path: Path
    _file: soundfile.SoundFile
    peak: float = 0.0

    def write(self, block: Float[np.ndarray, "*channels samples"]) -> None:
        require_finite(block, self.path)
        too_long = self._file.frames * self._file.channels + block.size > _WAV_SAMPLES
        if too_long and self._file.format == "WAV":
            raise InputError(f"{self.path}: a WAV file holds at most 4 GB; use .flac or .rf64")
        self.peak = max(self.peak, float(np.abs(block).max(initial=0)))
        self._file.write(block.T)


@contextlib.contextmanager
def create_audio(path: epath.PathLike, rate: int, channels: int = 1) -> Iterator[AudioWriter]:
    """A file that appears when it is complete, in the format that its suffix names.

    WAV keeps floats as they are. Other formats are scaled down as a whole if they would clip;
    the peak is known only at the end, so their samples wait in a float file.
    """
    path = Path(path)
    encoding = look_up(_ENCODINGS, path.suffix.lower(), f"audio format for {path}:")
    try:
        with atomic(path) as partial, _create(partial, rate, channels, encoding) as file:
            if file.subtype == "FLOAT":
                yield AudioWriter(path, file)
                return
            with (
                tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch,
                _create(
                    Path(scratch, "floats"), rate, channels, _ENCODINGS[".rf64"], "w+"
                ) as floats,
            ):
                writer = AudioWriter(path, floats)
                yield writer
                floats.seek(0)
                for block in floats.blocks(_WRITE_SAMPLES, dtype="float32"):
                    file.write(block / max(writer.peak, 1.0))
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: cannot write {channels}-channel audio at {rate} Hz ({error.error_string})"
        ) from error


def _create(
    path: epath.PathLike, rate: int, channels: int, encoding: tuple[str, str], mode: str = "w"
) -> soundfile.SoundFile:
    container, subtype = encoding
    return soundfile.SoundFile(os.fsencode(path), mode, rate, channels, subtype, format=container)


def write_audio(
    path: epath.PathLike, audio: Float[np.ndarray, "*channels samples"], rate: int
) -> None:
    audio = np.atleast_2d(audio)
    with create_audio(path, rate, len(audio)) as writer:
        writer.write(audio)
