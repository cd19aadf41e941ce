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
from benchmarks.enhancers import METHODS
from benchmarks.runs import open_run
from serjax.core.audio import SAMPLE_RATE
from serjax.core.tables import aligned_text
from serjax.metrics.classification import accuracy_scores
from serjax.preparation.noise import load_noise
from serjax.runs.layout import fold_name

FIRST, ARRAY = "First microphone", "The shipped enhancer"
_HEARINGS = {
    FIRST: lambda mixture: mixture.audio[0],
    "The training-free stages": METHODS["training-free"],
    ARRAY: METHODS["default"],
}


def measure(run: Path, noise: Path, clips: int, array: str, seed: int, cache: Path | None) -> str:
    """Target and interferer both come from the speakers that the scoring fold held out."""
    _, selection, folds = open_run(run)
    records, rng, sounds = selection.records, np.random.default_rng(seed), load_noise(noise)
    keys = [*scenes.COCKTAIL, f"rooms.array={array}", f"seed={seed}"]
    truth, predicted, clarity = [], collections.defaultdict(list), collections.defaultdict(list)
    for fold in folds:
        recognizer = serjax.Recognizer.load(run / fold_name(fold.number))
        rows = np.sort(rng.choice(fold.test, clips // len(folds), replace=False))
        mixtures = scenes.mixtures(records, sounds, keys, rows, fold.test, cache)
        for row, mixture in zip(rows, mixtures, strict=True):
            truth.append(selection.targets[row])
            for name, method in _HEARINGS.items():
                audio = method(mixture)
                clarity[name].append(stoi(mixture.target, audio, SAMPLE_RATE))
                predicted[name].append(recognizer.predict(audio, SAMPLE_RATE).label)
            predicted["Clean clip"].append(
                recognizer.predict(records.audio(row), SAMPLE_RATE).label
            )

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--clips", type=int, default=240, help="shared evenly by the folds")
    parser.add_argument("--array", default="linear15")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="keeps the simulated rooms")
    print(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
