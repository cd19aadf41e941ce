"""Runs a frozen ViT over the records' faces once, for every fold, epoch and run to read."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from serjax.core.config import to_plain
from serjax.core.machine import map_ahead
from serjax.core.progress import progress_bar
from serjax.parallel.devices import batch_frames, parallel_rows, replicate
from serjax.preparation.cache import Entry, Examples, cache_name, open_or_fill
from serjax.records.clips import Clips
from serjax.records.index import Records
from serjax.records.pipeline import read_clip
from serjax.records.reels import Reel
from serjax.systems.recognition import FACE_ENCODER, System, digest
from serjax.systems.sight import frame_bucket


def cached_faces(system: System, records: Records, folder: Path) -> Clips:
    """What the faces' head reads, with a row for each stored record."""
    sight: Any = system.blueprint.video
    reel, examples, config = (
        records.reels["faces"],
        np.arange(len(records) // records.copies),
        sight.settings,
    )
    weights = {"params": {FACE_ENCODER: system.frozen["params"][FACE_ENCODER]}}
    settings = [reel.fingerprint, digest(weights), to_plain(sight.encoder)]
    settings += [system.blueprint.model.dtype, config.head, config.first_layer, config.grid]

    def fill(kind: str, entries: Iterator[Entry]) -> Clips:
        return open_or_fill(
            folder / cache_name(kind, records, examples, settings), examples, entries
        )

    def summaries() -> Iterator[Entry]:
        frames = fill("frames", _each_frame(system, weights, reel, examples * records.copies))
        model = system.blueprint.module()
        summarise = jax.jit(functools.partial(model.apply, {}, method="summarise_faces"))
        for row, count in enumerate(frames.lengths.tolist()):
            padded = np.zeros((1, frame_bucket(count), *frames.step_shape), frames.dtype)
            padded[0, :count] = read_clip(frames, row)
            yield row, np.asarray(summarise(padded))[0, :count]

    return fill("faces", summaries())


def _each_frame(system: System, weights: Any, reel: Reel, examples: Examples) -> Iterator[Entry]:
    """Batches run across clips, so nothing is padded but the last."""
    sight: Any = system.blueprint.video
    see: Any = parallel_rows(functools.partial(system.blueprint.module().apply, method="see"))
    weights, size = replicate(weights), batch_frames(jax.local_device_count())
    chosen = [sight.thinned(count) for count in reel.frames[examples].tolist()]
    clips = map_ahead(lambda pair: reel.pictures(*pair), zip(examples, chosen, strict=True), 2, 8)

    def features() -> Iterator[np.ndarray]:
        for batch in itertools.batched(itertools.chain.from_iterable(clips), size):
            pictures = np.zeros((size, *reel.shape), np.uint8)
            pictures[: len(batch)] = batch
            yield from see(weights, pictures)

    first = next(each := features())
    each = itertools.chain([first], each)
    with progress_bar("Encoding faces", len(examples)) as advance:
        for row, frames in enumerate(chosen):
            values = np.array(list(itertools.islice(each, len(frames))), first.dtype)
            yield row, values.reshape(len(frames), *first.shape)
            advance(1)
