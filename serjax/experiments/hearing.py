"""The sound that a recogniser is trained and tested on: the records' own, or fixed mixtures."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from serjax.core.config import to_plain
from serjax.core.machine import map_ahead, usable_cores
from serjax.core.progress import progress_bar
from serjax.dsp.mixing import Mixture
from serjax.experiments.config import Config
from serjax.experiments.simulation import fixed_mixtures
from serjax.experiments.splits import Examples
from serjax.experiments.stages import Stages
from serjax.inference.front_end import FrontEnd
from serjax.preparation.cache import Entry, cached_features, cached_inputs, cached_sounds
from serjax.preparation.noise import load_noise
from serjax.records.clips import Clips, interleaved
from serjax.records.index import Records
from serjax.systems.recognition import System

_SEED = 0  # not the config's, so that all systems meet the same mixtures
_MOST_AT_ONCE = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Hearing:
    config: Config
    records: Records
    cache: Path
    stages: Stages | None  # if it hears mixtures

    @classmethod
    def of(
        cls, config: Config, records: Records, cache: Path, folds: int, as_recorded: bool = False
    ) -> "Hearing":
        """`as_recorded` takes an array's records as they are, though the config mixes."""
        if not config.mixtures or (records.channels > 1 and as_recorded):
            return cls(config, records, cache, None)
        noise = load_noise(Path(str(config.data.noise)).expanduser())
        stages = Stages(records, noise, config.rooms, cache, folds, trim=config.data.trim)
        stages.check()
        return cls(config, records, cache, stages)

    def features(
        self, system: System, front_end: FrontEnd, fold: int | None, parts: Mapping[str, Examples]
    ) -> Clips:
        """What the trained part of `system` reads, for these parts of a fold."""
        if self.stages is None:
            examples = np.unique(np.concatenate(list(parts.values())))
            return cached_inputs(system, self.records, examples, self.cache, front_end)
        sounds = [(x, self.sounds(front_end, fold, part, x)) for part, x in parts.items() if len(x)]
        return interleaved(
            [cached_features(system, self.records, x, self.cache, y) for x, y in sounds]
        )

    def sounds(self, front_end: FrontEnd, fold: int | None, part: str, examples: Examples) -> Clips:
        """Each example's mixture after the front-end."""
        reads_lips = bool(front_end.model and front_end.model.reads_lips)
        return self._mixed(front_end.hear, front_end.identity, reads_lips, fold, part, examples)

    def targets(self, fold: int, examples: Examples) -> Clips:
        """What a front-end should make of the test mixtures."""
        return self._mixed(lambda x: np.asarray(x.target), "target", False, fold, "test", examples)

    def notes(self) -> dict[str, str]:
        """What `compare` needs to tell whether two runs met the same mixtures."""
        if self.stages is None:
            return {}
        facts = json.dumps([*self._scene(), self.stages.folds], sort_keys=True)
        return {"mixtures": hashlib.sha256(facts.encode()).hexdigest()[:16]}

    def _scene(self) -> list[object]:
        assert self.stages is not None
        config = self.config
        rooms = to_plain(dataclasses.replace(config.rooms, array="", measured=None))
        return [self.stages.identity(), rooms, to_plain(config.mixing), config.data.trim]

    def _mixed(
        self,
        hear: Callable[[Mixture], np.ndarray],
        name: object,
        lips: bool,
        fold: int | None,
        part: str,
        examples: Examples,
    ) -> Clips:
        assert self.stages is not None
        stages, config, clips = self.stages, self.config, self.stages.clips.of(examples)

        def sounds() -> Iterator[Entry]:
            stage = stages.of(fold, part, examples, lips=lips)
            spoken, workers = stage.clips.lengths[clips] > 0, min(usable_cores(), _MOST_AT_ONCE)
            mixtures = (x for x, _ in fixed_mixtures(stage, clips[spoken], config.mixing, _SEED))
            heard = map_ahead(hear, mixtures, workers, workers)
            with progress_bar(f"Mixing {part}", len(clips)) as advance:
                for place, is_spoken in enumerate(spoken):
                    yield place, next(heard) if is_spoken else np.zeros(0)
                    advance(1)

        settings = [name, *self._scene()]
        settings += [stages.noise.digest]
        settings += [fold, stages.folds, part, self.records.copies]
        settings += (
            [self.records.reels["lips"].fingerprint]
            if lips and self.records.has("lips").any()
            else []
        )
        owners = stages.clips.owners[clips]
        return cached_sounds(self.records, examples, self.cache, settings, owners, sounds())
