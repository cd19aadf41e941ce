"""Runs a system's frozen stages over records once, for every fold and epoch to read."""

import dataclasses
import functools
import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from jaxtyping import Float, Int

from serjax.core.audio import SAMPLE_RATE
from serjax.core.batch import Batch
from serjax.core.errors import InputError
from serjax.core.files import blaming
from serjax.core.pieces import piece_edges
from serjax.core.progress import notify, progress_bar
from serjax.inference.front_end import FrontEnd
from serjax.models.trimming import sounding_span
from serjax.parallel.devices import batch_seconds, parallel_rows, replicate
from serjax.records.clips import Clips, audio_clips
from serjax.records.index import Records
from serjax.records.order import bucket_sizes, whole_clip_plans
from serjax.records.pipeline import batches
from serjax.records.schema import FULL_SCALE
from serjax.systems.enhancers import TrainedEnhancer
from serjax.systems.recognition import System

Examples = Int[np.ndarray, " examples"]
# A clip's place in the cache's order, and its values.
Entry = tuple[int, Float[np.ndarray, "time ..."]]

_VERSION = 1  # raise it when a frozen stage computes something else
_BUCKETS = 8


def cached_inputs(
    system: System,
    records: Records,
    examples: Examples,
    folder: Path,
    front_end: FrontEnd | None = None,
) -> Clips:
    """What the trained part of `system` reads for these examples."""
    front_end = front_end or FrontEnd()
    as_stored = records.channels == 1 and not isinstance(front_end.method, TrainedEnhancer)
    audio = audio_clips(records) if as_stored else _enhanced(records, examples, folder, front_end)
    return cached_features(system, records, examples, folder, audio)


def cached_sounds(
    records: Records,
    examples: Examples,
    folder: Path,
    settings: object,
    owners: Int[np.ndarray, " clips"],
    sounds: Iterator[Entry],
) -> Clips:
    """Altered copies of the examples' clips, each stored in 16 bits at its clip's full scale."""

    def full_scale(sound: np.ndarray) -> np.ndarray:
        peak = max(float(np.abs(sound).max(initial=0)), 1e-20)
        return (sound * ((FULL_SCALE - 1) / peak)).round().astype(np.int16)

    home = folder / cache_name("copies", records, examples, settings)
    audio = open_or_fill(home, owners, ((place, full_scale(x)) for place, x in sounds))
    return dataclasses.replace(audio, gains=records.gains[owners] / FULL_SCALE)


def cached_features(
    system: System, records: Records, examples: Examples, folder: Path, audio: Clips
) -> Clips:
    blueprint, rows = system.blueprint, audio.of(examples)
    if blueprint.model.freeze == "none":
        return trimmed(audio, rows) if blueprint.model.trim else audio
    stage: list[object] = [blueprint.model.freeze, blueprint.model.dtype]
    stage += [blueprint.encoder and dataclasses.asdict(blueprint.encoder)]
    if blueprint.model.freeze == "encoder":
        stage += [blueprint.head.kind, blueprint.head.segment_frames]
        stage += [blueprint.head.first_layer] * bool(blueprint.head.first_layer)
    if blueprint.model.trim:
        stage += ["trimmed"]
    if audio.files != records.shard_paths:
        stage += [audio.files[0].parent.name]  # which names the enhancer or the copies
    name = cache_name("features", records, examples, system.encoder_digest, stage)
    return open_or_fill(folder / name, audio.owners[rows], _encode(system, audio, rows))


def _encode(system: System, audio: Clips, rows: Int[np.ndarray, " clips"]) -> Iterator[Entry]:
    stage: Callable[..., Any] = functools.partial(
        system.blueprint.module().apply, method="frozen_stage"
    )
    audio = trimmed(audio, rows) if system.blueprint.model.trim else audio
    with progress_bar("Encoding", len(rows)) as advance:
        for clips, (features, lengths) in map_clips(stage, system.frozen_encoder, audio, rows):
            for i, place in enumerate(np.searchsorted(rows, clips)):
                yield place, features[i, : lengths[i]]
            advance(len(clips))


def trimmed(audio: Clips, rows: Int[np.ndarray, " clips"]) -> Clips:
    offsets, lengths = audio.offsets.copy(), audio.lengths.copy()
    for clips, (starts, kept) in map_clips(lambda _, *x: sounding_span(*x), {}, audio, rows, 2):
        offsets[clips] += starts[: len(clips)] * audio.step_bytes
        lengths[clips] = kept[: len(clips)]
    return dataclasses.replace(audio, offsets=offsets, lengths=lengths)


def map_clips(
    function: Callable[..., Any],
    shared: Any,
    audio: Clips,
    rows: Int[np.ndarray, " clips"],
    buckets: int = _BUCKETS,
) -> Iterator[tuple[Int[np.ndarray, " clips"], Any]]:
    """Each batch's rows, and `function(shared, waveforms, lengths)` from all devices."""
    mapped = parallel_rows(lambda shared, batch: function(shared, batch.values(), batch.lengths))
    shared = replicate(shared)
    seconds = batch_seconds(jax.local_device_count())
    sizes = bucket_sizes(audio.lengths[rows], buckets)
    plans = whole_clip_plans(audio.lengths, rows, sizes, seconds * SAMPLE_RATE)
    source: Iterator[Batch] = batches(audio, plans.__getitem__, range(len(plans)))
    for plan, batch in zip(plans, source, strict=True):
        yield plan.clips, mapped(shared, batch)


def _enhanced(records: Records, examples: Examples, folder: Path, front_end: FrontEnd) -> Clips:
    """Array records go through the front-end, as `predict` sends array recordings."""
    cuts = [piece_edges(length)[1:-1] for length in records.lengths[examples].tolist()]

    def pieces() -> Iterator[Float[np.ndarray, " samples"]]:
        with progress_bar("Enhancing", len(examples)) as advance:
            for row, cut in zip(examples, cuts, strict=True):
                if not records.lengths[row]:
                    yield np.zeros(0, np.float32)
                    continue
                talker = front_end(records.audio(row), records.array, records.directions[row])
                yield from np.split(talker, cut)
                advance(1)

    owners = np.repeat(examples, [len(cut) + 1 for cut in cuts])
    name = cache_name("enhanced", records, examples, front_end.identity)
    return open_or_fill(folder / name, owners, enumerate(pieces()))


def cache_name(kind: str, records: Records, examples: Examples, *settings: object) -> str:
    facts = json.dumps([_VERSION, records.fingerprint, examples.tolist(), settings], sort_keys=True)
    return f"{kind}-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"


def open_or_fill(
    folder: Path, owners: Int[np.ndarray, " clips"], entries: Iterator[Entry]
) -> Clips:
    """`entries` is lazy, and is consumed only if the cache is missing."""
    if not folder.exists():
        home = folder.with_suffix(".work")
        lock = filelock.FileLock(folder.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            notify(f"Waiting for another job to fill {folder}")
            lock.acquire()
        try:
            if not folder.exists():
                home.mkdir(exist_ok=True)  # a killed job's files are overwritten
                with blaming(folder):
                    _fill(home, len(owners), entries)
                home.rename(folder)
        finally:
            shutil.rmtree(home, ignore_errors=True)
            lock.release()
    try:
        return _open(folder, owners)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder}: is damaged; delete it, and it is computed again") from error


def _open(folder: Path, owners: Int[np.ndarray, " clips"]) -> Clips:
    with (folder / "index.npz").open("rb") as file, np.load(file) as index:
        clips = Clips(
            files=[folder / "values.bin"],
            dtype=index["sample"].dtype,
            step_shape=index["sample"].shape[1:],
            owners=owners,
            shards=np.zeros_like(owners),
            offsets=index["offsets"],
            lengths=index["lengths"],
            gains=np.ones(len(owners), np.float32),
        )
    if clips.files[0].stat().st_size != clips.lengths.sum() * clips.step_bytes:
        raise EOFError
    return clips


def _fill(folder: Path, count: int, entries: Iterator[Entry]) -> None:
    offsets, lengths = np.zeros((2, count), np.int64)
    with (folder / "values.bin").open("wb") as file:
        for place, values in entries:
            offsets[place], lengths[place] = file.tell(), len(values)
            file.write(values.tobytes())
    np.savez(folder / "index.npz", offsets=offsets, lengths=lengths, sample=values[:0])
