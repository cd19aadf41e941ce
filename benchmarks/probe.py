"""A frozen-encoder run against a tuned linear probe, on the same features and folds.

python -m benchmarks.probe RUN
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import threadpoolctl
from jaxtyping import Float
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.runs import open_run
from serjax.core.files import read_json
from serjax.core.tables import aligned_text
from serjax.experiments.job import cache_folder
from serjax.inference.loading import load_system
from serjax.metrics.classification import accuracy_scores
from serjax.preparation.cache import cached_inputs
from serjax.records.clips import Clips
from serjax.runs.folder import Run
from serjax.runs.layout import fold_name

Table = Float[np.ndarray, "examples features"]

STRENGTHS = (0.001, 0.004, 0.016, 0.064)  # scikit-learn's C


def feature_sets(clips: Clips) -> dict[str, Table]:
    """Each layer's mean over time, with and without its deviation, and all layers' means."""
    values = np.memmap(clips.files[0], clips.dtype, "r").reshape(-1, *clips.step_shape)
    means, powers = [], []
    for owner in np.unique(clips.owners):
        starts = clips.offsets[clips.owners == owner] // clips.step_bytes
        spans = zip(starts, clips.lengths[clips.owners == owner], strict=True)
        segments = np.concatenate([values[start : start + count] for start, count in spans])
        means.append(segments[:, 0].mean(axis=0, dtype=np.float32))
        powers.append(np.square(segments, dtype=np.float32).sum(axis=1).mean(axis=0))
    mean = np.stack(means, axis=1)
    deviation = np.sqrt(np.maximum(np.stack(powers, axis=1) - mean**2, 0))
    sets = {"all layers": np.hstack(mean)}
    for layer, pair in enumerate(zip(mean, deviation, strict=True)):
        sets |= {f"layer {layer}": pair[0], f"layer {layer} with deviations": np.hstack(pair)}
    return sets


def measure(run: Path) -> str:
    config, selection, folds = open_run(run)
    examples, system = selection.examples, load_system(run / fold_name(1))
    cache = cache_folder(config, Run(run))
    sets = feature_sets(cached_inputs(system, selection.records, examples, cache))
    truth, speakers = selection.targets[examples], selection.records.speakers[examples]
    tests = [np.isin(examples, fold.test) for fold in folds]

    def ua(guesses: np.ndarray, rows: np.ndarray) -> float:
        return accuracy_scores(truth[rows], guesses)["ua"]

    settings = list(itertools.product(sets, STRENGTHS))
    guesses = np.zeros((len(settings), len(truth)), int)
    tuned = np.zeros_like(truth)
    for test in tests:
        inner = []
        for index, (name, strength) in enumerate(settings):
            classifier = LogisticRegression(C=strength, class_weight="balanced", max_iter=500)
            probe, x = make_pipeline(StandardScaler(), classifier), sets[name]
            held_out = cross_val_predict(
                probe, x[~test], truth[~test], groups=speakers[~test], cv=GroupKFold(3)
            )
            inner.append(ua(held_out, ~test))
            guesses[index, test] = probe.fit(x[~test], truth[~test]).predict(x[test])
        tuned[test] = guesses[np.argmax(inner), test]

    scored = np.any(tests, axis=0)
    hindsight = [ua(each[scored], scored) for each in guesses]
    name, strength = settings[np.argmax(hindsight)]
    scores = {
        "The run": read_json(run / "metrics.json")["ua"],
        "Probe, tuned on each fold's training speakers": ua(tuned[scored], scored),
        f"Probe, best of {len(settings)} on the test clips ({name}, C={strength})": max(hindsight),
    }
    return aligned_text([["System", "UA"], *([k, f"{v:.3f}"] for k, v in scores.items())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished run of configs/audio.yaml")
    with threadpoolctl.threadpool_limits(1):  # fits this small only lose by threads
        print(measure(parser.parse_args().run))


if __name__ == "__main__":
    main()
