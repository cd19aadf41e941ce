"""A recogniser's accuracy on speakers that it never heard: clean, and beside a second talker.

python -m benchmarks.recognizer RECORDS [--noise FOLDER] [--clips N] [--model RUN]

It is the shipped recogniser unless one is named. Clips of labels that it lacks are left out.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import serjax
from benchmarks import scenes
from benchmarks.enhancers import METHODS
from serjax.core.audio import SAMPLE_RATE
from serjax.core.machine import map_ahead, usable_cores
from serjax.core.tables import aligned_text
from serjax.experiments.heard import familiar_speakers, read_heard
from serjax.inference.loading import SHIPPED_RECOGNIZER
from serjax.metrics.classification import accuracy_scores, calibration_error, intervals
from serjax.preparation.noise import load_noise
from serjax.records.index import open_records
from serjax.runs.models import find_model


def measure(
    records: Path, model: Path, noise: Path | None, clips: int | None, without: list[str]
) -> str:
    opened, recognizer = open_records(records), serjax.Recognizer.load(model)
    familiar = [*familiar_speakers(read_heard(find_model(model)), opened), *without]
    pool = np.flatnonzero(
        np.isin(opened.labels, recognizer.labels) & ~np.isin(opened.speakers, familiar)
    )
    rows = np.sort(np.random.default_rng(0).permutation(pool)[:clips])
    truth = np.array([recognizer.labels.index(label) for label in opened.labels[rows]])

    def scores(sound: np.ndarray) -> list[float]:
        """`no speech` counts as even odds."""
        found, even = (
            recognizer.predict(sound, SAMPLE_RATE).probabilities,
            1 / len(recognizer.labels),
        )
        return [found.get(label, even) for label in recognizer.labels]

    def each(work: object, items: Iterable[object]) -> np.ndarray:
        return np.array(list(map_ahead(work, items, usable_cores(), usable_cores())))

    heard = {"Clean": each(scores, map(opened.audio, rows))}
    if noise:
        mixtures = scenes.mixtures(opened, load_noise(noise), scenes.COCKTAIL, rows, pool)
        pairs = each(lambda x: [scores(x.audio[0]), scores(METHODS["default"](x))], mixtures)
        heard |= {"First microphone": pairs[:, 0], "Enhanced": pairs[:, 1]}

    table = [["Input", "Speakers", "Clips", "UA", "95% interval", "Calibration error"]]
    sexes = opened.sexes[rows]
    for name, found in heard.items():
        for group, members in {
            "all": rows >= 0,
            **{x: sexes == x for x in np.unique(sexes) if x},
        }.items():
            right, guessed = truth[members], found[members].argmax(axis=1)
            ends = intervals(right, guessed, opened.speakers[rows][members]).get("ua", ())
            numbers = [
                accuracy_scores(right, guessed)["ua"],
                calibration_error(right, found[members]),
            ]
            ua, error = (f"{x:.3f}" for x in numbers)
            table.append(
                [name, group, str(members.sum()), ua, " to ".join(f"{x:.3f}" for x in ends), error]
            )
    return aligned_text(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED_RECOGNIZER)
    parser.add_argument("--noise", type=Path, help="adds mixtures on the paper's 15 microphones")
    parser.add_argument("--clips", type=int, help="a random choice, in place of all")
    parser.add_argument("--without", nargs="*", default=[], help="speakers to leave out")
    print(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
