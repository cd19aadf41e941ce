"""From an array's channels to one channel of the wanted talker, in bounded memory."""

import dataclasses
import numbers
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float32
from numpy.typing import ArrayLike

from serjax.core.channels import live_channels, share_a_room
from serjax.core.errors import InputError, look_up
from serjax.core.geometry import ArraySpec, Positions, load_array
from serjax.core.pieces import crossfade, cut, pad_to_bucket
from serjax.dsp import bearings
from serjax.media.recording import Block, Stream
from serjax.systems.front_end import DEFAULT_STAGES, STAGES, Setting, run_stages

Mono = Float32[np.ndarray, " samples"]

# Each piece gets its own filters: long enough to estimate them, short enough to follow a room.
_PIECE_SECONDS = 11
_FADE_SECONDS = 0.5


def enhance(
    audio: ArrayLike,
    sample_rate: float,
    array: ArraySpec | None = None,
    direction: float | None = None,
    stages: str | Sequence[str] | None = None,
) -> Mono:
    """One channel of the wanted talker, at the same rate and length.

    Args:
        audio: (channels, samples). Integer PCM is scaled to [-1, 1].
        sample_rate: In hertz.
        array: A preset's name, a file with `x y z` on each line, or (microphones, 3), in metres.
        direction: The talker's azimuth in degrees from +x toward +y. It needs `array`. Without
            it, every talker is kept and the background is suppressed.
        stages: Such as "wpe" or "wpe,mvdr". By default both run, unless only one channel is live.
            Channels that share no sound, as in a stereo call, are added up instead.
    """
    stream = Stream.of_array(audio, sample_rate)
    return np.concatenate(list(Enhancer.of(array, direction, stages)(stream)))


@dataclasses.dataclass(frozen=True, eq=False)
class Enhancer:
    positions: Positions | None
    direction: float | None
    stages: tuple[str, ...] | None

    @classmethod
    def of(
        cls,
        array: ArraySpec | None = None,
        direction: float | None = None,
        stages: str | Sequence[str] | None = None,
    ) -> "Enhancer":
        """Checks the arguments of `enhance`. With empty `stages` the first live channel passes."""
        if direction is not None:
            if not isinstance(direction, numbers.Real) or not np.isfinite(float(direction)):
                raise InputError(f"the direction must be a number of degrees, not {direction!r}")
            if array is None:
                raise InputError(
                    "a direction needs the array: name a preset, or give its positions"
                )
        names = [name.strip() for name in stages.split(",")] if isinstance(stages, str) else stages
        for name in names or ():
            look_up(STAGES, name, "stage")
        positions = None if array is None else load_array(array)
        return cls(positions, direction, None if names is None else tuple(names))

    def __call__(self, stream: Stream) -> Iterator[Mono]:
        if self.positions is not None and stream.channels != len(self.positions):
            raise InputError(
                f"{stream.name}: has {stream.channels} channels, but the array has "
                f"{len(self.positions)} microphones"
                + ". Pick their tracks with --channels"
                * (stream.channels > len(self.positions))
            )
        if stream.channels == 1 and not self.stages:
            return (block[0] for block in stream.blocks)
        size, fade = _PIECE_SECONDS * stream.rate, round(_FADE_SECONDS * stream.rate)
        pieces = cut(stream.blocks, size, fade)
        return crossfade((self._enhance(each, stream.rate, size + fade) for each in pieces), fade)

    def _enhance(self, piece: Block, rate: int, longest: int) -> Mono:
        live = live_channels(piece)
        channels = piece[live]
        if self.stages is None and self.positions is None and not share_a_room(channels):
            return channels.sum(axis=0)  # a beam would keep one side of a call
        stages = DEFAULT_STAGES * (len(live) > 1) if self.stages is None else self.stages
        if not stages:
            return channels[0]
        around = None
        if self.positions is not None and self.direction is not None:
            around = bearings(self.positions[live], self.direction)
        # A power of two changes no digit, and keeps squares within float32's range.
        exponent = np.frexp(np.abs(piece).max())[1]
        padded = pad_to_bucket(np.ldexp(channels, -exponent), longest)
        length = piece.shape[1] - int(channels.any(axis=0)[::-1].argmax())  # less trailing zeros
        talker = run_stages(jnp.asarray(padded), Setting(rate, length, around), stages)
        return np.ldexp(np.asarray(talker)[0, : piece.shape[1]], exponent)
