"""A recording as a stream of blocks, whether it lies in one file, in several or in memory."""

import contextlib
import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from etils import epath
from jaxtyping import Float32
from numpy.typing import ArrayLike

from serjax.core.audio import MAX_CHANNELS, SAMPLE_RATE, as_channels
from serjax.core.errors import InputError
from serjax.media.audio import VIDEO_SUFFIXES, AudioReader, open_audio
from serjax.media.frames import Frames
from serjax.media.video import tracks_of

Block = Float32[np.ndarray, "channels samples"]

LOWEST_RATE, HIGHEST_RATE = 1_000, 384_000
_BLOCK_SAMPLES = 1 << 16


@dataclasses.dataclass(frozen=True)
class Stream:
    """Audio that can be read once. A video with no sound has no channels."""

    name: str
    rate: int
    channels: int
    blocks: Iterator[Block]
    live: bool = False  # its blocks come as they are recorded
    video: Path | None = None  # of the talker
    lips: Frames | None = None  # the talker's, if they are already cropped

    def __post_init__(self) -> None:
        if not LOWEST_RATE <= self.rate <= HIGHEST_RATE:
            raise InputError(
                f"{self.name}: its sample rate is {self.rate} Hz; "
                f"expected {LOWEST_RATE} to {HIGHEST_RATE}"
            )

    @classmethod
    def of_array(
        cls, audio: ArrayLike, rate: float, video: epath.PathLike | None = None
    ) -> "Stream":
        samples = as_channels(audio)
        starts = range(0, samples.shape[1], _BLOCK_SAMPLES)
        blocks = (samples[:, start : start + _BLOCK_SAMPLES] for start in starts)
        return cls(
            "audio", _hertz(rate), len(samples), blocks, video=Path(video) if video else None
        )

    @classmethod
    def of_blocks(cls, given: Iterable[ArrayLike], rate: float) -> "Stream":
        """A live stream. It waits for the first block, which says how many channels there are."""
        if isinstance(given, np.ndarray) and given.ndim < 3:
            raise InputError("expected blocks of audio, not one recording; pass [audio]")
        hertz, arrays = _hertz(rate), (x for x in map(np.atleast_2d, given) if x.size)
        if (first := next(arrays, None)) is None:
            raise InputError("the stream has no samples")
        channels = len(as_channels(first, "the first block"))

        def checked(block: np.ndarray) -> Block:
            if block.shape[:-1] != (channels,):
                raise InputError(f"a block has shape {block.shape}, after {channels} channels")
            # As one row, since a last block can hold fewer samples than channels. And as a copy,
            # since recorders fill one buffer again and again.
            return as_channels(block.flatten(), "a block").reshape(channels, -1)

        blocks = map(checked, itertools.chain([first], arrays))
        return cls("the stream", hertz, channels, blocks, live=True)

    def picked(self, tracks: Sequence[int]) -> "Stream":
        """Only these tracks, which count from 1."""
        if max(tracks) > self.channels:
            raise InputError(f"{self.name}: has {self.channels} tracks, so no track {max(tracks)}")
        if len(tracks) > MAX_CHANNELS:
            raise InputError(f"{self.name}: has {len(tracks)} channels; {MAX_CHANNELS} is the most")
        rows = [track - 1 for track in tracks]
        blocks = (block[rows] for block in self.blocks)
        return dataclasses.replace(self, channels=len(rows), blocks=blocks)

    def resampled(self, rate: int) -> "Stream":
        if rate == self.rate:
            return self
        resampler = soxr.ResampleStream(self.rate, rate, self.channels)

        def blocks() -> Iterator[Block]:
            for block in self.blocks:
                yield resampler.resample_chunk(np.ascontiguousarray(block.T)).T
            yield resampler.resample_chunk(np.zeros((0, self.channels), np.float32), last=True).T

        return dataclasses.replace(self, rate=rate, blocks=blocks())


@dataclasses.dataclass(frozen=True)
class Recording:
    """The tracks of these files, side by side."""

    paths: tuple[Path, ...]
    tracks: tuple[int, ...] | None = None  # the ones to keep, counting from 1
    video: Path | None = None  # of the talker, if it is not the first file

    @property
    def name(self) -> str:
        return str(self.paths[0])

    @contextlib.contextmanager
    def open(self, needs_sound: bool = True) -> Iterator[Stream]:
        video, path = self.video, self.paths[0]
        if video is None and path.suffix.lower() in VIDEO_SUFFIXES:
            has_sound, has_video = tracks_of(path)
            video = path if has_video else None
            if has_video and not (has_sound or needs_sound):
                yield Stream(self.name, SAMPLE_RATE, 0, iter(()), video=video)
                return
        with contextlib.ExitStack() as stack:
            readers = [stack.enter_context(open_audio(path)) for path in self.paths]
            first, count = readers[0], sum(reader.channels for reader in readers)
            for other in readers:
                if other.rate != first.rate:
                    raise InputError(
                        f"{other.path}: its rate is {other.rate} Hz, "
                        f"but that of {first.path} is {first.rate} Hz"
                    )
            stream = Stream(self.name, first.rate, count, _side_by_side(readers), video=video)
            yield stream.picked(self.tracks or range(1, count + 1))


def _hertz(rate: float) -> int:
    if not isinstance(rate, numbers.Real) or not np.isfinite(float(rate)):
        raise InputError(f"the sample rate must be a number of hertz, not {rate!r}")
    return round(float(rate))


def _side_by_side(readers: Sequence[AudioReader]) -> Iterator[Block]:
    done = 0
    for blocks in itertools.zip_longest(*(reader.blocks(_BLOCK_SAMPLES) for reader in readers)):
        counts = [0 if block is None else block.shape[1] for block in blocks]
        if min(counts) < max(counts):
            short, long = (readers[counts.index(count)] for count in (min(counts), max(counts)))
            raise InputError(
                f"{short.path}: ends after {done + min(counts)} samples, but {long.path} is "
                "longer. The microphones of one recording must have one length"
            )
        done += counts[0]
        yield np.concatenate(blocks)
