"""Noisy, reverberant and enhanced copies of a recogniser's training clips."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from serjax.core.config import to_plain
from serjax.core.errors import InputError, name_some
from serjax.core.machine import map_ahead, usable_cores
from serjax.core.progress import progress_bar
from serjax.dsp.mixing import Mixture
from serjax.experiments.config import Config
from serjax.experiments.heard import Heard, leaked_speakers, read_heard
from serjax.experiments.simulation import fixed_mixtures
from serjax.experiments.splits import Examples, Fold
from serjax.experiments.stages import Stages
from serjax.inference.front_end import FrontEnd
from serjax.inference.loading import SHIPPED_ENHANCER, shipped_enhancer
from serjax.preparation.cache import Entry, cached_features, cached_sounds
from serjax.preparation.drying import dried
from serjax.preparation.noise import load_noise
from serjax.records.clips import Clips, Column, audio_clips
from serjax.records.index import Records
from serjax.records.pipeline import read_clip
from serjax.systems.recognition import System, digest

_MOST_AT_ONCE = 8


class Augmentation:
    """Interferers come from the fit's own speakers, so each fit has its own copies."""

    def __init__(self, config: Config, records: Records, cache: Path) -> None:
        self._config, self._records, self._cache = config, records, cache
        noise = load_noise(Path(str(config.data.noise)).expanduser())
        self.stages = Stages(records, noise, config.rooms, cache)
        self.stages.check()
        self.heard: Heard = read_heard(SHIPPED_ENHANCER) if config.augment.enhanced else {}

    def check(self, fold: Fold) -> None:
        if leaked := leaked_speakers(self.heard, self._records, fold):
            raise InputError(
                f"the shipped enhancer was trained on {name_some(sorted(leaked))}, whom fold "
                f"{fold.number} tests. Test other speakers, or set augment.enhanced=0"
            )

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        enhancer = digest(shipped_enhancer().variables) if self.heard else None
        return self.stages.identity() | {"the copies' enhancer": enhancer}

    def copies(self, system: System, examples: Examples) -> Iterator[Clips]:
        """What the trained part of `system` reads, for each round of copies."""
        config, audio = self._config, audio_clips(self._records)
        rooms = dataclasses.replace(config.rooms, array="", measured=None)
        settings = [
            self.identity,
            to_plain(rooms),
            to_plain(config.mixing),
            config.augment.enhanced,
            self.stages.noise.digest,
        ]

        def features(some: Examples, name: object, sounds: Iterator[Entry]) -> Clips:
            place = self._records, some, self._cache
            copies = cached_sounds(*place, name, audio.owners[audio.of(some)], sounds)
            return cached_features(system, *place, copies)

        examples = examples[self._records.lengths[examples] > 0]
        clips = audio.of(examples)
        for number in range(config.augment.copies):
            sounds = self._sounds(examples, clips, number)
            yield features(examples, [*settings, number], sounds)
        draws = np.random.default_rng(0).random(len(self._records))
        if len(some := examples[draws[examples] < config.augment.dried]):
            yield features(some, "dried", _dried(audio, audio.of(some)))

    def _sounds(self, examples: Examples, clips: Column, seed: int) -> Iterator[Entry]:
        stage, mixing = self.stages.of(1, "train", examples), self._config.mixing
        mixing = dataclasses.replace(mixing, turns=0, absent=0)  # the label must stay true
        chosen = np.random.default_rng(seed).random(len(clips)) < self._config.augment.enhanced
        one_microphone = dataclasses.replace(stage, bank=stage.bank.first_microphone())
        kinds = [
            (~chosen, one_microphone, dataclasses.replace(mixing, alone=1), _recorded),
            (chosen, stage, mixing, FrontEnd().hear),
        ]
        workers = min(usable_cores(), _MOST_AT_ONCE)
        with progress_bar("Copying", len(clips)) as advance:
            for members, place, config, hear in kinds:
                mixtures = (x for x, _ in fixed_mixtures(place, clips[members], config, seed))
                heard = map_ahead(hear, mixtures, workers, workers)
                for row, sound in zip(np.flatnonzero(members).tolist(), heard, strict=True):
                    yield row, sound
                    advance(1)


def _dried(audio: Clips, clips: Column) -> Iterator[Entry]:
    for row, clip in enumerate(clips):
        yield row, dried(read_clip(audio, clip), np.random.default_rng(clip))


def _recorded(mixture: Mixture) -> np.ndarray:
    return np.asarray(mixture.audio[0])
