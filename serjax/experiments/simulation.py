"""`serjax simulate`: mixtures, targets and a manifest, for other tools or for `prepare`."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import scipy.io.wavfile

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import Section
from serjax.core.errors import InputError
from serjax.core.files import filling, require_unused, write_text
from serjax.core.geometry import load_array
from serjax.core.pieces import PIECE_SAMPLES, bucket_size
from serjax.core.progress import progress_bar
from serjax.core.tables import csv_text
from serjax.dsp.mixing import MixingConfig, Mixture, mix
from serjax.experiments.config import FoldsConfig, Seed
from serjax.experiments.splits import make_folds, select_all
from serjax.experiments.stages import PARTS, Stages
from serjax.models.noise import example_keys
from serjax.preparation.noise import load_noise
from serjax.records.clips import Column
from serjax.records.index import Records, open_records
from serjax.records.order import Plan
from serjax.records.scenes import Stage
from serjax.rooms.config import ANY_ARRAY, RoomsConfig

_COLUMNS = (
    *("path", "target", "label", "speaker", "text", "split", "direction"),
    *("interferer_direction", "separation", "snr", "sir", "overlap", "t60", "source"),
)
_KINDS = ("mixtures", "targets")
_PEAK = 0.9


@dataclasses.dataclass(frozen=True)
class SimulationConfig(Section):
    data: FoldsConfig = dataclasses.field(default_factory=FoldsConfig)
    rooms: RoomsConfig = dataclasses.field(default_factory=RoomsConfig)
    mixing: MixingConfig = dataclasses.field(default_factory=MixingConfig)
    seed: Seed = 0

    def __post_init__(self) -> None:
        if self.rooms.array == ANY_ARRAY:
            raise ValueError("the mixtures of one manifest need one array; name it")


def simulate(
    config: SimulationConfig,
    records_folder: Path,
    noise_folder: Path,
    out: Path,
    fold_number: int = 1,
    parts: Sequence[str] = PARTS,
    limit: int | None = None,
    workers: int | None = None,
) -> int:
    """Writes a mixture of each clip in `parts`, or of `limit` clips, and returns their number."""
    require_unused(out)
    records = open_records(records_folder)
    folds = make_folds(select_all(records), config.data)
    if not 1 <= fold_number <= len(folds):
        raise InputError(f"--fold {fold_number}: the folds of these records are 1 to {len(folds)}")
    fold, noise = folds[fold_number - 1], load_noise(noise_folder)
    examples = np.sort(np.concatenate([getattr(fold, part) for part in parts]))
    if not len(examples):
        raise InputError(f"{records.folder}: fold {fold_number} has no {parts[0]} speakers")
    if limit is not None and limit < len(examples):
        examples = np.random.default_rng(config.seed).choice(examples, limit, replace=False)

    rows: list[Sequence[object]] = []
    with filling(out.resolve()) as folder:
        for kind in _KINDS:
            (folder / kind).mkdir()
        for part in parts:
            if not len(chosen := np.intersect1d(examples, getattr(fold, part))):
                continue
            rooms = dataclasses.replace(
                config.rooms,
                count=min(config.rooms.count, len(chosen)),
                test_count=min(config.rooms.test_count, len(chosen)),
            )
            with tempfile.TemporaryDirectory(dir=folder) as cache:
                stages = Stages(
                    records, noise, rooms, Path(cache), len(folds), config.seed, workers
                )
                stage = stages.of(fold.number, part, getattr(fold, part))
                rows += _write_part(folder, part, records, stage, chosen, config)
        write_text(folder / "manifest.csv", csv_text([_COLUMNS, *rows]))
        positions = load_array(config.rooms.array).tolist()
        write_text(folder / "array.txt", "".join(f"{x} {y} {z}\n" for x, y, z in positions))
    return len(rows)


def fixed_mixtures(
    stage: Stage, clips: Column, config: MixingConfig, seed: int
) -> Iterator[tuple[Mixture, float]]:
    """Each clip's mixture in NumPy with no padding, and its room's T60."""
    for clip in clips:
        size = bucket_size(stage.clips.lengths[clip], PIECE_SAMPLES)
        scenes = stage.read(Plan(1, size, clip[None], np.zeros(1, int)), [(seed, clip)])
        batch = mix(scenes, example_keys(jax.random.key(seed), clip[None]), config)
        one: Mixture = jax.tree.map(lambda x: np.asarray(x)[0], batch)
        whole = one._replace(audio=one.audio[:, : one.lengths], target=one.target[: one.lengths])
        yield whole, float(scenes.rooms.t60[0])


def _write_part(
    folder: Path,
    part: str,
    records: Records,
    stage: Stage,
    examples: np.ndarray,
    config: SimulationConfig,
) -> Iterator[Sequence[object]]:
    clips = stage.clips.of(examples)
    mixtures = fixed_mixtures(stage, clips, config.mixing, config.seed)
    with progress_bar(f"Mixing {part}", len(clips)) as advance:
        for clip, (mixture, t60) in zip(clips, mixtures, strict=True):
            names = [f"{kind}/{clip:06}.wav" for kind in _KINDS]
            gain = _PEAK / max(np.abs(mixture.audio).max(), np.abs(mixture.target).max(), _PEAK)
            for name, audio in zip(names, (mixture.audio, mixture.target), strict=True):
                # libsndfile would put the time in the header, and equal runs would differ.
                scipy.io.wavfile.write(folder / name, SAMPLE_RATE, np.float32(gain * audio).T)
            row, other = stage.clips.owners[clip], np.isfinite(mixture.sir)
            angles = np.where(other, [mixture.azimuths[1], mixture.separation], np.nan)
            numbers = [
                mixture.cue.azimuths[0] % 360,
                *angles,
                mixture.snr,
                mixture.sir,
                mixture.overlap,
                t60,
            ]
            words = [records.labels[row], records.speakers[row], records.texts[row], part]
            cells = [round(float(x), 3) if np.isfinite(x) else "" for x in numbers]
            yield [*names, *words, *cells, records.paths[row]]
            advance(1)
