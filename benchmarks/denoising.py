"""STOI and PESQ before and after a one-microphone enhancer, on new speakers and its test noise.

python -m benchmarks.denoising RUN RECORDS [--clips N]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import build
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.heard import familiar_speakers, read_heard
from serjax.experiments.job import cache_folder
from serjax.experiments.simulation import fixed_mixtures
from serjax.experiments.stages import enhancer_stages
from serjax.inference.enhancer import Enhancer
from serjax.media.recording import Stream
from serjax.metrics.speech import speech_scores
from serjax.records.index import open_records
from serjax.runs.folder import Run

SCORES = ("stoi", "pesq_wb", "si_snr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="whose fold 1 is scored, in its own kind of mixture")
    parser.add_argument("records")
    parser.add_argument("--clips", type=int, default=48)
    options = parser.parse_args()
    run, model, records = Run(options.run), options.run / "fold-1", open_records(options.records)
    config = build(EnhancementConfig, run.description()["config"], str(run.folder))
    known = list(familiar_speakers(read_heard(model), records))
    if not len(new := np.flatnonzero(~np.isin(records.speakers, known))):
        sys.exit(f"error: {model} has heard all of {options.records}")
    examples = np.sort(np.random.default_rng(0).permutation(new)[: options.clips])
    stage = enhancer_stages(config, records, cache_folder(config, run), 1)[1](1, "test", examples)
    enhancer, rows = Enhancer.of(model=model), []
    for mixture, _ in fixed_mixtures(stage, stage.clips.of(examples), config.mixing, 0):
        noisy = mixture.audio[0]
        talker = np.concatenate(list(enhancer(Stream.of_array(noisy, SAMPLE_RATE))))
        found = (speech_scores(x, mixture.target, SAMPLE_RATE, SCORES) for x in (noisy, talker))
        rows.append([[each[name] for name in SCORES] for each in found])
    table = np.array(rows, float)
    before, after = table[np.isfinite(table).all(axis=(1, 2))].swapaxes(0, 1)
    print(f"{len(before)} clips\n\n| Score | Noisy | Gain |\n|---|---|---|")
    for name, old, gain in zip(SCORES, before.T, (after - before).T, strict=True):
        error = gain.std(ddof=1) / len(gain) ** 0.5
        print(f"| {name} | {old.mean():.3f} | {gain.mean():.3f} ± {error:.3f} |")


if __name__ == "__main__":
    main()
