"""What each way of enhancing gains over the first microphone, scene by scene.

python -m benchmarks.enhancement RECORDS NOISE_FOLDER [SCENE ...] [--measured FOLDER] [--model RUN]
"""

import argparse
import collections
import functools
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.stats

from benchmarks import scenes
from benchmarks.enhancers import METHODS, Method, given
from serjax.core.audio import SAMPLE_RATE
from serjax.core.tables import aligned_text
from serjax.dsp.mixing import Mixture
from serjax.metrics.speech import speech_scores
from serjax.preparation.noise import load_noise
from serjax.records.index import open_records

FIRST = "first microphone"
GUIDED = ("delay-and-sum", "training-free", "oracle-masks", "default")
UNGUIDED = ("default-estimated", "default-no-geometry")
BLIND = ("training-free-no-geometry", "default-no-geometry")
LIVE = ("training-free-live", "default-live")
NARA = tuple(name for name in METHODS if name.startswith("nara"))


class Scene(NamedTuple):
    keys: tuple[str, ...]
    methods: tuple[str, ...]
    longest: float = np.inf  # seconds


def list_scenes(folder: Path, measured: Path | None) -> dict[str, Scene]:
    circle = scenes.array_key(scenes.ring(6, 0.046), folder)
    near = ("rooms.separation=0,15", "mixing.direction_error=0")
    far = (scenes.array_key(scenes.ring(8, 0.1), folder), "rooms.distance=2.5,5", "mixing.snr=20")
    clean = ("rooms.distance=0.3,0.5", "rooms.t60=0.14,0.3", "mixing.snr=60", "mixing.hiss=60")
    listed = {
        "line": Scene((), GUIDED + UNGUIDED),
        "circle": Scene((circle,), GUIDED + UNGUIDED),
        "live": Scene((circle,), ("default", *LIVE)),
        "pair": Scene((scenes.array_key(scenes.ring(2, 0.05), folder),), GUIDED),
        "far": Scene((*far, "mixing.alone=1"), NARA + BLIND),
        "turns": Scene((circle, "mixing.turns=1"), (*UNGUIDED, BLIND[0])),
        "near": Scene(near, GUIDED),
        "short": Scene((), GUIDED, 3),
        "short-near": Scene(near, GUIDED, 3),
        "short-paper": Scene(("rooms.order=10", "rooms.separation=0,180", near[1]), GUIDED, 3),
        "clean": Scene((circle, *clean, "mixing.alone=1"), ("default", *UNGUIDED, *BLIND[:1])),
    }
    if measured:
        for name, tracks in {"measured-16": range(1, 33, 2), "measured-4": range(15, 19)}.items():
            array = scenes.array_key(0.03 * np.outer(tracks, [1, 0, 0]), folder)
            channels = f"rooms.channels={','.join(map(str, tracks))}"
            listed[name] = Scene((array, f"rooms.measured={measured}", channels), GUIDED)
    return listed


def score(mixtures: Iterable[Mixture], methods: dict[str, Method], names: Sequence[str]) -> str:
    """± is the standard error of the gain, over mixtures."""
    scores = collections.defaultdict(list)
    for mixture in mixtures:
        for label, method in {FIRST: lambda each: each.audio[0], **methods}.items():
            measured = speech_scores(method(mixture), mixture.target, SAMPLE_RATE, names)
            scores[label].append([measured[name] for name in names])
    table = np.array(list(scores.values()), float)
    table = table[:, np.isfinite(table).all(axis=(0, 2))]
    rows = [[f"{table.shape[1]} mixtures", "STOI gain", *names]]
    for label, values in zip(scores, table, strict=True):
        gains = values[:, 0] - table[0, :, 0]
        gain = f"{gains.mean():+.3f} ± {scipy.stats.sem(gains):.3f}"
        rows.append([label, gain, *(f"{mean:.3f}" for mean in values.mean(axis=0))])
    return aligned_text(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("scenes", nargs="*", default=["line", "circle"])
    parser.add_argument("--measured", type=Path, help="responses of a 32-microphone line at 3 cm")
    parser.add_argument(
        "--model", action="append", default=[], help="a trained run, as one more row"
    )
    parser.add_argument("--methods", nargs="*", choices=list(METHODS), help="not the scene's own")
    parser.add_argument("--speakers", nargs="+", help="only these")
    parser.add_argument("--scores", nargs="*", default=["si_snr"], help="beside STOI")
    parser.add_argument("--clips", type=int, default=96)
    parser.add_argument("--cache", type=Path, help="keeps the simulated rooms")
    options = parser.parse_args()

    records, noise = open_records(options.records), load_noise(options.noise)
    spoken = np.isin(records.speakers, options.speakers or records.speakers)
    with tempfile.TemporaryDirectory() as folder:
        listed = list_scenes(Path(folder), options.measured)
        for name in options.scenes:
            keys, labels, longest = listed[name]
            pool = np.flatnonzero(spoken & (records.lengths <= longest * SAMPLE_RATE))
            examples = np.sort(np.random.default_rng(0).permutation(pool)[: options.clips])
            labels = labels if options.methods is None else options.methods
            methods = {label: METHODS[label] for label in labels}
            methods |= {run: functools.partial(given, model=run) for run in options.model}
            keys = [*scenes.COCKTAIL, *keys]
            mixtures = scenes.mixtures(records, noise, keys, examples, pool, options.cache)
            print(f"## {name}\n{score(mixtures, methods, ['stoi', *options.scores])}", flush=True)


if __name__ == "__main__":
    main()
