"""Enhances a stream as it arrives, in short windows whose filters remember the ones before."""

import collections
import functools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from serjax import dsp
from serjax.core.channels import live_channels, share_a_room
from serjax.core.cue import Cue
from serjax.core.errors import InputError
from serjax.core.pieces import Cutting
from serjax.inference.listener import Listener
from serjax.inference.overlooked import LiveWatch
from serjax.inference.whole_pieces import Mono
from serjax.media.recording import Block, Stream
from serjax.models.memory import MEMORY
from serjax.models.online_stages import OnlineStages
from serjax.systems.enhancers import TrainedEnhancer

# In hops of 16 ms. A sample waits for its block and the fade, so at most 0.26 s, and then for work.
_CONTEXT, _BLOCK, _FADE = 24, 12, 4
_FRAMES = np.arange(_CONTEXT + _BLOCK + _FADE + 1)
# Each frame is learnt from once: late, but with a little of what follows it in view.
_FRESH = (_FRAMES >= _CONTEXT + _FADE - 1) & (_FRAMES < _CONTEXT + _FADE - 1 + _BLOCK)
_MEMORY_SECONDS = 3.0
_KEPT = math.exp(-_BLOCK * 0.016 / _MEMORY_SECONDS)
_WATCHED_SAMPLES = 24_000  # one window is too short to tell whether channels hear the same
_PATIENCE = 5  # windows that must agree before the microphones in use change


class LivePieces:
    def __init__(
        self,
        stream: Stream,
        method: TrainedEnhancer | tuple[str, ...],
        listener: Listener,
        forced: bool,
    ) -> None:
        hop = dsp.frame_size(stream.rate) // 2
        self.cutting = Cutting(_BLOCK * hop, _FADE * hop, _CONTEXT * hop, live=True)
        self._listener, self._watch = (
            listener,
            _ChannelWatch(listener.knows_the_array, _BLOCK * hop),
        )
        self._muting = LiveWatch(stream.rate)
        self._forced, self._passes = forced, method == ()
        if not isinstance(method, TrainedEnhancer):
            self._module: nn.Module = OnlineStages(method, stream.rate)
            self._variables: dict[str, Any] = {}
        elif method.any_array:
            self._module, self._variables = method.module(stream.rate), method.variables
        else:
            raise InputError("this model looks seconds ahead, so it cannot run on a live stream")
        # Compiling now keeps the first window from waiting for it.
        self._silence = np.zeros((stream.channels, (_CONTEXT + _BLOCK + _FADE) * hop), np.float32)
        inputs = self._inputs(self._silence, np.arange(stream.channels))
        shapes = jax.eval_shape(_step, self._module, self._variables, {}, *inputs)[1]
        self._blank = self._memory = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        jax.block_until_ready(_step(self._module, self._variables, self._memory, *inputs))
        listener.consulted = False

    def plan(self, window: Block) -> Callable[[], Mono]:
        live, changed = self._watch(window)
        if changed:
            self._memory = self._blank
        if self._passes:
            return lambda: window[live[0]]
        if not self._forced and (len(live) == 1 or not self._watch.in_one_room):
            return lambda: window[live].sum(axis=0)
        inputs = self._inputs(window, live)
        output, self._memory = _step(self._module, self._variables, self._memory, *inputs)
        talker = np.asarray(output)[: window.shape[1]]
        new = slice(self.cutting.context, self.cutting.context + self.cutting.size)
        if np.isnan(self._listener.azimuth()) and self._muting(window[live[0], new], talker[new]):
            self._memory = self._blank  # so that whoever speaks now is the dominant talker
        return lambda: talker

    def _inputs(self, window: Block, live: np.ndarray) -> tuple[Block, Cue]:
        """In one shape, whatever is live and however short the last window is."""
        audio = self._silence.copy()
        audio[: len(live), : window.shape[1]] = window[live]
        channels = np.resize(live, len(audio))
        azimuths = self._listener.window(audio, _BLOCK, channels)
        count = np.asarray(len(live), np.int32)
        return audio, Cue(self._listener.positions(channels), count, azimuths)


@functools.partial(jax.jit, static_argnums=0)
def _step(module: nn.Module, variables: Any, memory: Any, audio: Any, cue: Cue) -> tuple[Any, Any]:
    faded = {MEMORY: jax.tree.map(lambda sums: _KEPT * sums, memory)}
    inputs = jax.tree.map(lambda x: x[None], (audio, np.int32(audio.shape[1]), cue))
    talker, kept = module.apply(variables | faded, *inputs, fresh=_FRESH, mutable=MEMORY)
    return talker[0, -1], kept[MEMORY]


class _ChannelWatch:
    """Which microphones to use. One window can mislead, and a change makes the filters forget."""

    def __init__(self, in_one_room: bool, fresh: int) -> None:
        self.in_one_room, self._fresh = in_one_room, fresh
        self._heard: collections.deque[Block] = collections.deque(
            maxlen=-(-_WATCHED_SAMPLES // fresh)
        )
        self._live: list[int] = []
        self._others: list[list[int]] = []

    def __call__(self, window: Block) -> tuple[np.ndarray, bool]:
        if not window.any():
            return np.array(self._live or [0]), False
        if (newest := window[:, -self._fresh :]).any() or not self._heard:
            self._heard.append(newest if self._heard else window)
        recent = np.hstack(self._heard)
        found, before = live_channels(recent).tolist(), self._live
        self._others = [*self._others, found][-_PATIENCE:]
        if set(found) > set(before) or self._others == [found] * _PATIENCE:
            self._live = found
        if not self.in_one_room and len(self._live) > 1:
            self.in_one_room = share_a_room(recent[self._live], unsure=len(window) > 2)
        return np.array(self._live), self._live != before
