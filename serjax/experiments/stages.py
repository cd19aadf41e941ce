"""The rooms, interferers and noise that each part of a fold is mixed with."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.geometry import PRESETS
from serjax.core.scenes import Room, Scenes
from serjax.experiments.config import BaseConfig, EnhancementConfig
from serjax.experiments.splits import Examples
from serjax.preparation.cache import trimmed
from serjax.preparation.noise import Noise, load_noise
from serjax.preparation.responses import measured_bank, measured_fingerprint
from serjax.records.clips import Clips, audio_clips
from serjax.records.index import Records
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.records.scenes import Stage
from serjax.rooms.bank import bank_array, check_rooms, simulated_bank
from serjax.rooms.config import ANY_ARRAY, RoomsConfig
from serjax.systems.enhancers import ENHANCERS

PARTS = ("train", "validation", "test")


@dataclasses.dataclass(frozen=True, eq=False)
class Stages:
    """No speaker, noise recording or simulated room is in two parts of a fold."""

    records: Records
    noise: Noise
    rooms: RoomsConfig
    cache: Path
    folds: int = 1
    seed: int = 0
    workers: int | None = None
    trim: bool = False  # the silence at both ends of each dry clip

    def __post_init__(self) -> None:
        if self.records.channels > 1:
            raise InputError(f"{self.records.folder}: is an array's; mixing needs one dry channel")
        check_rooms(self.rooms)

    def identity(self) -> dict[str, Any]:
        """What must not change while a run lasts, wherever its files lie."""
        array = bank_array(self.rooms)
        return {
            "the noise's fingerprint": self.noise.fingerprint,
            "the array": None if array is None else array.tolist(),
            "the measured responses' fingerprint": measured_fingerprint(self.rooms),
        }

    def describe(self, resolved: dict[str, Any], identity: dict[str, Any]) -> None:
        """As `Job.describe`."""
        rooms = self.rooms
        resolved["data"]["noise"] = str(self.noise.folder.absolute())
        if rooms.array not in (*PRESETS, ANY_ARRAY):
            resolved["rooms"]["array"] = str(Path(rooms.array).absolute())
        if rooms.measured:
            resolved["rooms"]["measured"] = str(Path(rooms.measured).expanduser().absolute())
        del identity["data"]["noise"], identity["rooms"]["array"], identity["rooms"]["measured"]
        identity |= self.identity()

    def check(self) -> None:
        """Refuses noise or measured rooms that would leave some part with none."""
        self.noise.parts(1, self.folds)
        for part in PARTS if self.rooms.measured else ():
            self._bank(part)

    def of(
        self,
        fold: int | None,
        part: str,
        examples: Examples,
        lips: bool = False,
        single: bool = False,
    ) -> Stage:
        """Folds count from 1. With none, any noise may be heard.

        `lips` adds the talker's to each scene, and `single` keeps only the first microphone.
        """
        noises = self.noise.parts(fold, self.folds)[part] if fold else self.noise.sounds
        records, clips, bank = self.records, self.clips, self._bank(part)
        speakers = np.unique(records.speakers, return_inverse=True)[1][clips.owners]
        reel, bank = (
            records.reels.get("lips") if lips else None,
            bank.first_microphone() if single else bank,
        )
        origins = (clips.offsets - records.offsets[clips.owners]) // clips.step_bytes
        pool = clips.of(examples[records.lengths[examples] > 0])
        return Stage(clips, speakers, pool, noises, bank, reel, origins)

    @functools.cached_property
    def clips(self) -> Clips:
        whole = audio_clips(self.records)
        return trimmed(whole, np.flatnonzero(whole.lengths)) if self.trim else whole

    def _bank(self, part: str) -> Room:
        count = self.rooms.count if part == "train" else self.rooms.test_count
        if self.rooms.measured:
            return measured_bank(self.rooms, count, PARTS.index(part), self.seed)
        seed = (PARTS.index(part), self.seed)
        return simulated_bank(self.rooms, count, seed, self.cache, self.workers)


def enhancer_stages(
    config: EnhancementConfig, records: Records, cache: Path, folds: int
) -> tuple[Stages, Callable[[int | None, str, Examples], Stage]]:
    """Also their `of`, with what this enhancer hears and sees."""
    noise = load_noise(Path(config.data.noise).expanduser())
    stages = Stages(records, noise, config.rooms, cache, folds, trim=config.data.trim)
    single = ENHANCERS[config.enhancer].single
    return stages, functools.partial(stages.of, lips=config.reads_lips, single=single)


def fresh_scenes(
    stage: Stage, examples: Examples, config: BaseConfig
) -> tuple[TrainingOrder, Callable[[int], Scenes]]:
    """The training order, and each step's scenes."""
    lengths = np.minimum(stage.clips.lengths, round(config.data.crop_seconds * SAMPLE_RATE) or 1)
    sizes = bucket_sizes(lengths, config.data.buckets)
    order = TrainingOrder(stage.clips, examples, sizes, config.train.batch_size, config.seed)

    def read(step: int) -> Scenes:
        plan = order(step)
        return stage.read(plan, [(config.seed, step, row) for row in range(len(plan.clips))])

    return order, read
