"""What the front-end gains on a run's own test clips, each beside a second talker in a room.

python -m benchmarks.cocktail RUN NOISE_FOLDER [--clips 240] [--array linear15]
"""

import argparse
import collections
from pathlib import Path

import numpy as np
import scipy.stats
from pystoi import stoi

import serjax
from benchmarks import scenes
from benchmarks.runs import open_run
from serjax.core.audio import SAMPLE_RATE
from serjax.core.geometry import load_array
from serjax.core.tables import aligned_text
from serjax.metrics.classification import accuracy_scores
from serjax.runs.layout import fold_name

ROOMS = 24
_ERROR_DEGREES, _ERROR_DB = 5, 1
FIRST, ARRAY = "First microphone", "Array, direction given"


def measure(run: Path, noise: Path, clips: int, array: str, seed: int) -> str:
    """Target and interferer both come from the speakers that the scoring fold held out."""
    _, selection, folds = open_run(run)
    records, positions, rng = selection.records, load_array(array), np.random.default_rng(seed)
    rooms = scenes.simulate_rooms(positions, ROOMS, seed)
    noises = scenes.find_clips([noise])
    truth, predicted, clarity = [], collections.defaultdict(list), collections.defaultdict(list)
    for fold in folds:
        recognizer = serjax.Recognizer.load(run / fold_name(fold.number))
        for row in rng.choice(fold.test, clips // len(folds), replace=False):
            other = rng.choice(fold.test[records.speakers[fold.test] != records.speakers[row]])
            clean, background = records.audio(row)[0], scenes.read_clip(rng.choice(noises))
            room = rooms[len(truth) % ROOMS]
            scene = scenes.mix(room, clean, records.audio(other)[0], background, rng)
            truth.append(selection.targets[row])
            for name, audio in _hearings(scene, positions, rng).items():
                clarity[name].append(stoi(scene.target, audio, SAMPLE_RATE))
                predicted[name].append(recognizer.predict(audio, SAMPLE_RATE).label)
            predicted["Clean clip"].append(recognizer.predict(clean, SAMPLE_RATE).label)

    table, right = [["Input", "STOI", "Gain", "UA"]], {}
    for name, labels in predicted.items():
        guesses = np.array([selection.labels.index(label) for label in labels])
        right[name], cells = guesses == truth, ["", ""]
        if name in clarity:
            gains = np.subtract(clarity[name], clarity[FIRST])
            error = scipy.stats.sem(gains)
            cells = [f"{np.mean(clarity[name]):.3f}", f"{gains.mean():+.3f} ± {error:.3f}"]
        table.append([name, *cells, f"{accuracy_scores(np.array(truth), guesses)['ua']:.3f}"])
    won, lost = (right[ARRAY] > right[FIRST]).sum(), (right[ARRAY] < right[FIRST]).sum()
    chance = scipy.stats.binomtest(won, won + lost).pvalue if won + lost else 1
    verdict = f"Of {len(truth)} clips the array wins {won} and loses {lost} (p = {chance:.1g})"
    return f"{aligned_text(table)}\n{verdict}"


def _hearings(
    scene: scenes.Scene, positions: np.ndarray, rng: np.random.Generator
) -> dict[str, scenes.Clip]:
    gains = 10 ** (rng.uniform(-_ERROR_DB, _ERROR_DB, (len(positions), 1)) / 20)
    wrong = scene.direction + rng.choice([-1, 1]) * _ERROR_DEGREES
    return {
        FIRST: scene.mixture[0],
        ARRAY: serjax.enhance(scene.mixture, SAMPLE_RATE, positions, scene.direction),
        f"Array, {_ERROR_DEGREES} degrees and {_ERROR_DB} dB off": serjax.enhance(
            scene.mixture * gains, SAMPLE_RATE, positions, wrong
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--clips", type=int, default=240, help="shared evenly by the folds")
    parser.add_argument("--array", default="linear15")
    parser.add_argument("--seed", type=int, default=0)
    print(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
