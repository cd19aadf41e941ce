"""What the trained part of a recogniser reads: its audio's features, its words and its faces."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from serjax.core.batch import Batch
from serjax.core.errors import InputError
from serjax.experiments.splits import Examples, Selection
from serjax.preparation.face_cache import cached_faces
from serjax.records.clips import Clips, Column, empty_clips
from serjax.records.index import Records
from serjax.records.order import Plan
from serjax.records.pipeline import read_ahead, read_batch
from serjax.systems.recognition import System
from serjax.systems.sight import frame_bucket
from serjax.text.transcripts import Transcripts


@dataclasses.dataclass(frozen=True)
class Faces:
    lengths: Column  # of each record
    read: Callable[[Examples, int, int], np.ndarray]  # the examples, in so many rows and frames

    @classmethod
    def of(cls, system: System, records: Records, cache: Path) -> "Faces | None":
        if (sight := system.blueprint.video) is None:
            return None
        if (reel := records.reels.get("faces")) is None:
            none = np.asarray(system.blueprint.no_faces())
            return cls(np.ones(len(records), int), lambda _, rows, __: none.repeat(rows, axis=0))
        if reel.rate != sight.rate:
            raise InputError(
                f"{records.folder}: has {reel.rate:g} faces a second, but the model reads "
                f"{sight.rate:g}. Prepare it with --face-rate {sight.rate:g}"
            )

        def pictures(examples: Examples, rows: int, size: int) -> np.ndarray:
            batch = np.zeros((rows, size, *reel.shape), np.uint8)
            for row, example in enumerate(examples):
                frames = sight.thinned(reel.frames[example])
                batch[row, : len(frames)] = reel.pictures(example, frames)
            return batch

        if not sight.settings.freeze:
            return cls(np.minimum(reel.frames, sight.most_frames), pictures)
        clips = cached_faces(system, records, cache)

        def features(examples: Examples, rows: int, size: int) -> np.ndarray:
            plan = Plan(rows, size, examples // records.copies, np.zeros_like(examples))
            return np.asarray(read_batch(clips, plan).inputs)

        return cls(clips.lengths.repeat(records.copies), features)

    def batch(self, examples: Examples, rows: int) -> np.ndarray:
        return self.read(examples, rows, frame_bucket(int(self.lengths[examples].max(initial=0))))


@dataclasses.dataclass(frozen=True)
class Inputs:
    clips: Clips  # with no audio they are empty, and as long as the sentences or the faces
    transcripts: Transcripts | None
    faces: Faces | None

    @classmethod
    def of(
        cls, system: System, selection: Selection, cache: Path, audio: Callable[[], Clips]
    ) -> "Inputs":
        records, transcripts = selection.records, None
        if system.lexicon:
            texts = np.where(selection.targets >= 0, records.texts, "").tolist()
            transcripts = system.blueprint.transcripts(
                system.lexicon, texts, records.paths.tolist()
            )
        faces = Faces.of(system, records, cache)
        others = [each.lengths for each in (transcripts, faces) if each]
        clips = audio() if system.blueprint.encoder else empty_clips(others[0])
        return cls(clips, transcripts, faces)

    def batches(
        self,
        plan: Callable[[int], Plan],
        steps: range,
        labels: Int[np.ndarray, " examples"] | None = None,
        weights: Float[np.ndarray, " examples"] | None = None,
    ) -> Iterator[Batch]:
        """As `records.pipeline.batches`."""
        return read_ahead(lambda step: self.read(plan(step), labels, weights), steps)

    def read(
        self,
        plan: Plan,
        labels: Int[np.ndarray, " examples"] | None = None,
        weights: Float[np.ndarray, " examples"] | None = None,
    ) -> Batch:
        """Each piece of a long clip gets the whole clip's words and faces."""
        batch, owners = read_batch(self.clips, plan, labels, weights), self.clips.owners[plan.clips]
        if self.transcripts:
            size = None if self.clips.files else plan.size
            batch = batch._replace(sentences=self.transcripts.batch(owners, plan.rows, size))
        return batch._replace(faces=self.faces.batch(owners, plan.rows)) if self.faces else batch
