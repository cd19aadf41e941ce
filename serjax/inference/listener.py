"""Whom to listen to: a given direction, or else SRP-PHAT's, or else whoever is dominant."""

import collections
import math

import numpy as np
from jaxtyping import Float, Float32

from serjax import dsp
from serjax.core.errors import name_some
from serjax.core.geometry import Positions
from serjax.dsp.turns import Heading, follow_live

Audio = Float[np.ndarray, "channels samples"]
Azimuths = Float32[np.ndarray, " frames"]  # as a `Cue` takes them


class Listener:
    """Follows one stream from piece to piece. `channels` picks the audio's rows from the array."""

    def __init__(self, positions: Positions | None, direction: float | None, rate: int) -> None:
        self._positions, self._rate, self._size = positions, rate, dsp.frame_size(rate)
        self._searching = positions is not None and direction is None
        self._heading = Heading(math.nan if direction is None else direction)
        self._frames: collections.Counter[float] = collections.Counter()
        self.was_told = direction is not None
        self.knows_the_array, self.consulted = positions is not None, False

    def positions(self, channels: np.ndarray) -> Float32[np.ndarray, "channels 3"]:
        known = (
            np.zeros((len(channels), 3)) if self._positions is None else self._positions[channels]
        )
        return known.astype(np.float32)

    def piece(self, audio: Audio, length: int, channels: np.ndarray) -> Azimuths:
        """For a piece that is padded beyond `length`."""
        azimuths = self._steady(audio)
        if self._searching:
            power, levels = self._scan(audio, channels)
            frames = dsp.frame_count(length, self._size, self._size // 2)
            turns = dsp.follow_turns(power[:frames], levels[:frames], self._heading.azimuth)
            azimuths[:frames], azimuths[frames:] = turns, turns[-1]
            self._heading = Heading(turns[-1])
            self._frames.update(turns[np.isfinite(turns)].tolist())
        return azimuths

    def window(self, audio: Audio, fresh: int, channels: np.ndarray) -> Azimuths:
        """For a live window that has moved on by `fresh` frames."""
        if self._searching:
            self._heading = follow_live(self._scan(audio, channels)[0], fresh, self._heading)
        return self._steady(audio)

    def azimuth(self) -> float:
        return float(self._heading.azimuth)

    def describe(self) -> str:
        if self._positions is None:
            return "the dominant talker, as no array was named"
        if not self._searching:
            return f"the given direction, {self._heading.azimuth:g} degrees"
        if self.consulted and not self._frames:
            return "the dominant talker, as SRP-PHAT found no direction"
        found = name_some(f"{azimuth:g}" for azimuth, _ in self._frames.most_common())
        return "whoever has the floor, by SRP-PHAT" + f": {found} degrees" * bool(found)

    def _steady(self, audio: Audio) -> Azimuths:
        self.consulted = True
        frames = dsp.frame_count(audio.shape[1], self._size, self._size // 2)
        return np.full(frames, self._heading.azimuth, np.float32)

    def _scan(self, audio: Audio, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spectrum = dsp.stft(audio, self._size, self._size // 2)
        power = dsp.steered_power(spectrum, self.positions(channels), self._rate)
        return np.asarray(power), np.asarray(dsp.frame_levels(spectrum))
