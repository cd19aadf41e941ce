"""Gives each clip a room, an interferer and a noise, as a pure function of a seed."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import numpy as np
from jaxtyping import Float, Float32, Shaped, UInt8

from serjax.core.audio import SAMPLE_RATE
from serjax.core.pictures import lip_frames
from serjax.core.scenes import Room, Scenes
from serjax.records.clips import Clips, Column
from serjax.records.order import Plan
from serjax.records.pipeline import read_batch, read_clip
from serjax.records.reels import Reel

Sound = Float32[np.ndarray, " samples"]


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """All that one part of a fold may hear. Nothing comes from outside it."""

    clips: Clips
    speakers: Shaped[np.ndarray, " clips"]
    pool: Column  # the rows of `clips` that may interfere
    noises: Sequence[Sound]
    bank: Room
    lips: Reel | None = None
    origins: Column | None = None  # the sample of its example at which each clip starts

    def read(self, plan: Plan, seeds: Sequence[Sequence[int]]) -> Scenes:
        """The plan's scenes, each drawn from its own seed."""
        talkers = read_batch(self.clips, plan)
        sounds = np.zeros((plan.rows, 3, plan.size), np.float32)
        sounds[:, 0] = talkers.values()
        rooms = Room(*(np.zeros((plan.rows, *x.shape[1:]), x.dtype) for x in self.bank))
        for row, (clip, seed) in enumerate(zip(plan.clips, seeds, strict=True)):
            random = np.random.default_rng(seed)
            other, noise = self._interferer(clip, random), int(random.integers(len(self.noises)))
            sounds[row, 1:] = [_loop(x, plan.size, random) for x in (other, self.noises[noise])]
            number, swap = int(random.integers(len(self.bank.t60))), int(random.integers(2))
            for name, field, stored in zip(Room._fields, rooms, self.bank, strict=True):
                by_source = name in ("responses", "direct_paths", "azimuths")
                field[row] = (
                    stored[number][np.array([swap, 1 - swap, 2])] if by_source else stored[number]
                )
        scenes = Scenes(sounds, talkers.lengths, rooms, talkers.weights)
        return scenes._replace(lips=self._lips(plan, scenes)) if self.lips else scenes

    def _lips(self, plan: Plan, scenes: Scenes) -> UInt8[np.ndarray, "batch frame height width"]:
        reel, origins = cast(Reel, self.lips), cast(Column, self.origins)
        lips = np.zeros((plan.rows, lip_frames(plan.size), *reel.shape), np.uint8)
        for row, (clip, start) in enumerate(zip(plan.clips, plan.starts, strict=True)):
            first = round((origins[clip] + start) * reel.rate / SAMPLE_RATE)
            frames = first + np.arange(lip_frames(int(scenes.lengths[row])))
            lips[row, : len(frames)] = reel.pictures(self.clips.owners[clip], frames)
        return lips

    def _interferer(self, clip: int, random: np.random.Generator) -> Float[np.ndarray, " samples"]:
        """Another speaker's clip if the pool has one, or else at least another clip."""
        others = self.pool[self.speakers[self.pool] != self.speakers[clip]]
        if not len(others):
            others = self.pool[self.pool != clip] if len(self.pool) > 1 else self.pool
        return read_clip(self.clips, random.choice(others, 1)[0])


def _loop(sound: Sound, size: int, random: np.random.Generator) -> Sound:
    start = random.integers(len(sound))
    return np.resize(np.concatenate([sound[start : start + size], sound[: min(start, size)]]), size)
