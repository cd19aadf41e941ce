"""What the trained part of a recogniser reads: its audio's features, its words, or both."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from serjax.core.batch import Batch
from serjax.experiments.splits import Selection
from serjax.preparation.cache import Stages, cached_inputs
from serjax.records.clips import Clips, empty_clips
from serjax.records.order import Plan
from serjax.records.pipeline import read_ahead, read_batch
from serjax.systems.recognition import System
from serjax.text.transcripts import Transcripts


@dataclasses.dataclass(frozen=True)
class Inputs:
    clips: Clips  # with no audio they are empty, and as long as the sentences
    transcripts: Transcripts | None

    @classmethod
    def of(cls, system: System, selection: Selection, cache: Path, stages: Stages) -> "Inputs":
        records, transcripts = selection.records, None
        if system.lexicon:
            texts = np.where(selection.targets >= 0, records.texts, "").tolist()
            transcripts = system.blueprint.transcripts(
                system.lexicon, texts, records.paths.tolist()
            )
        if transcripts and not system.blueprint.encoder:
            return cls(empty_clips(transcripts.lengths), transcripts)
        return cls(cached_inputs(system, records, selection.examples, cache, stages), transcripts)

    def batches(
        self,
        plan: Callable[[int], Plan],
        steps: range,
        labels: Int[np.ndarray, " examples"] | None = None,
        weights: Float[np.ndarray, " examples"] | None = None,
    ) -> Iterator[Batch]:
        """As `records.pipeline.batches`. Each piece of a long clip gets the whole transcript."""

        def read(step: int) -> Batch:
            chosen = plan(step)
            batch = read_batch(self.clips, chosen, labels, weights)
            if self.transcripts is None:
                return batch
            owners = self.clips.owners[chosen.clips]
            size = None if self.clips.files else chosen.size
            return batch._replace(sentences=self.transcripts.batch(owners, chosen.rows, size))

        return read_ahead(read, steps)
