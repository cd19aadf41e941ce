"""Enhances a file in long pieces, each with filters of its own."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float32

from serjax.core.channels import live_channels, share_a_room
from serjax.core.cue import Cue
from serjax.core.errors import InputError, name_some
from serjax.core.machine import usable_cores
from serjax.core.pictures import LIP_SHAPE, lip_frames
from serjax.core.pieces import Cutting, pad_to_bucket
from serjax.dsp import bearings, frame_count, frame_size
from serjax.inference.listener import Listener
from serjax.inference.overlooked import overlooked
from serjax.media.audio import resample
from serjax.media.frames import Frames
from serjax.media.recording import Block, Stream
from serjax.systems.enhancers import TrainedEnhancer
from serjax.systems.front_end import TRAINING_FREE, Setting, run_stages

Mono = Float32[np.ndarray, " samples"]

# Long enough to estimate the filters, and short enough to follow a room.
_PIECE_SECONDS = 11
_FADE_SECONDS = 0.5
_SHORTEST_SECONDS = 0.6  # on less, a network takes away some of the talker
_MOST_REHEARINGS = 2  # so that three talkers can take turns in one piece
_MOST_AT_ONCE = 3  # pieces, each of which takes about 300 MB


class WholePieces:
    def __init__(
        self,
        stream: Stream,
        method: TrainedEnhancer | tuple[str, ...],
        listener: Listener,
        forced: bool,
        lips: Frames | None = None,
    ) -> None:
        self._stream, self._method, self._listener = stream, method, listener
        # XLA keeps few cores busy with one piece. The training-free stages spread themselves.
        trained_on_cpu = isinstance(method, TrainedEnhancer) and jax.default_backend() == "cpu"
        at_once = min(usable_cores(), _MOST_AT_ONCE) if trained_on_cpu else 1
        size, fade = _PIECE_SECONDS * stream.rate, round(_FADE_SECONDS * stream.rate)
        self.cutting = Cutting(size, fade, at_once=at_once)
        self._forced, self._longest_yet = forced, 0
        self._lips, self._start = lips, 0

    def plan(self, piece: Block) -> Callable[[], Mono]:
        """Makes the choices that depend on earlier pieces, and leaves the heavy work to do."""
        live, method = live_channels(piece), self._method
        channels, samples = piece[live], piece.shape[1]
        start, self._start = self._start, self._start + samples - self.cutting.fade
        single = isinstance(method, TrainedEnhancer) and method.single
        if single:
            live, channels = live[:1], channels[:1]
        elif isinstance(method, TrainedEnhancer):
            if not method.any_array and len(live) < len(piece) and piece.any():
                dead = name_some(np.setdiff1d(range(len(piece)), live) + 1)
                raise InputError(
                    f"{self._stream.name}: microphone {dead} is dead or a copy of another, and "
                    "this model needs its whole array. The default enhancer does not"
                )
            if samples < _SHORTEST_SECONDS * self._stream.rate:
                method = TRAINING_FREE
        elif not method:
            return lambda: channels[0]
        in_one_room = self._forced or self._listener.knows_the_array or share_a_room(channels)
        if not single and (not in_one_room or (len(live) == 1 and not self._forced)):
            return lambda: channels.sum(axis=0)  # a beam would keep one side of a call

        # A power of two changes no digit, and keeps squares within float32's range.
        exponent = np.frexp(np.abs(piece).max())[1]
        # The shorter pieces at a file's end take the shape that is already compiled.
        self._longest_yet = max(self._longest_yet, samples)
        longest = self.cutting.size + self.cutting.fade
        padded = pad_to_bucket(np.ldexp(channels, -exponent), longest, self._longest_yet)
        length = samples - int(channels.any(axis=0)[::-1].argmax())  # less trailing zeros
        azimuths = self._listener.piece(padded, length, live)
        cue = Cue(self._listener.positions(live), np.asarray(len(live), np.int32), azimuths)
        if self._lips:
            cue = cue._replace(lips=self._seen(self._lips, start, padded.shape[1]))
        run = self._trained if isinstance(method, TrainedEnhancer) else self._training_free
        work = functools.partial(run, method, padded, length, cue)  # type: ignore[arg-type]
        return lambda: np.ldexp(work()[:samples], exponent)

    def _seen(self, lips: Frames, start: int, samples: int) -> np.ndarray:
        rate = self._stream.rate
        seen = np.zeros((lip_frames(samples, rate), *LIP_SHAPE), np.uint8)
        shown = lips.between(start / rate, (start + samples) / rate)
        for place, frame in zip(seen, shown, strict=False):
            place[:] = frame
        return seen

    def _trained(self, model: TrainedEnhancer, audio: Block, length: int, cue: Cue) -> Mono:
        rate, own = self._stream.rate, model.rate_for(self._stream.rate)
        if model.any_array and not self._listener.was_told:
            return _with_every_turn(model, audio, length, cue, rate)
        if own == rate:
            return model(audio, length, cue, rate)
        converted = resample(audio, rate, own).astype(np.float32)
        frames = frame_count(converted.shape[1], frame_size(own), frame_size(own) // 2)
        nearest = np.linspace(0, len(cue.azimuths) - 1, frames).round().astype(int)
        cue = cue._replace(azimuths=cue.azimuths[nearest])
        talker = model(converted, -(-length * own // rate), cue, own)
        return resample(np.pad(talker, (0, own // 100)), own, rate)

    def _training_free(self, stages: tuple[str, ...], audio: Block, length: int, cue: Cue) -> Mono:
        """Its masks take one direction. Where talkers take turns, it keeps them all."""
        azimuths, around = np.asarray(cue.azimuths), None
        if np.ptp(azimuths) == 0:
            around = bearings(np.asarray(cue.positions), azimuths[0])
        setting = Setting(self._stream.rate, length, around)
        return np.asarray(run_stages(jnp.asarray(audio), setting, stages))[0]


def _with_every_turn(
    model: TrainedEnhancer, audio: Block, length: int, cue: Cue, rate: int
) -> Mono:
    """Turns that came out muted are heard again by themselves, with no direction."""
    talker = model(audio, length, cue, rate)
    blind = cue._replace(azimuths=np.full_like(cue.azimuths, np.nan))
    for _ in range(_MOST_REHEARINGS):
        if (gate := overlooked(audio[0], talker, rate)) is None:
            break
        talker = (1 - gate) * talker + model(gate * audio, length, blind, rate)
    return talker
