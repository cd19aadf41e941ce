"""The rooms, interferers and noise that each part of a fold is mixed with."""

import functools
from pathlib import Path

import numpy as np

from serjax.core.errors import InputError
from serjax.core.scenes import Room
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.splits import Examples, Fold
from serjax.preparation.noise import load_noise
from serjax.records.clips import audio_clips
from serjax.records.index import Records
from serjax.records.scenes import Stage
from serjax.rooms.bank import check_rooms, make_bank

PARTS = ("train", "validation", "test")


class Stages:
    """No speaker, noise recording or simulated room is in two parts. `seed` changes none of them."""

    def __init__(
        self, config: EnhancementConfig, records: Records, cache: Path, folds: int
    ) -> None:
        if records.channels > 1:
            raise InputError(f"{records.folder}: is an array's; mixing needs one dry channel")
        self._config, self._cache, self._folds = config, cache, folds
        self._clips = audio_clips(records)
        self._speakers = np.unique(records.speakers, return_inverse=True)[1][self._clips.owners]
        self._bank = functools.cache(self._make_bank)
        check_rooms(config.rooms)
        self.noise = load_noise(Path(config.data.noise).expanduser())

    def check(self) -> None:
        self.noise.parts(1, self._folds)

    def of(self, fold: Fold | None, part: str, examples: Examples) -> Stage:
        """With no fold, any noise may be heard."""
        noises = self.noise.parts(fold.number, self._folds)[part] if fold else self.noise.sounds
        pool = self._clips.of(examples)
        return Stage(self._clips, self._speakers, pool, noises, self._bank(part))

    def _make_bank(self, part: str) -> Room:
        rooms = self._config.rooms
        count = rooms.count if part == "train" else rooms.test_count
        return make_bank(rooms, count, (PARTS.index(part),), self._cache)
