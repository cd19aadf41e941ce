"""Whether an enhancer follows the lips: the same mixture, shown each of its two talkers in turn.

python -m benchmarks.lips RUN [--rooms N]
"""

import argparse
import collections
import dataclasses
import itertools
from pathlib import Path

import jax
import numpy as np
import scipy.signal

from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import build
from serjax.core.pictures import lip_frames
from serjax.core.scenes import Scenes
from serjax.dsp.mixing import mix
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.enhancement import enhancer_task
from serjax.experiments.heard import familiar_speakers, read_heard
from serjax.experiments.job import cache_folder
from serjax.experiments.stages import enhancer_stages
from serjax.inference.loading import load_enhancer
from serjax.metrics.speech import si_snr
from serjax.records.index import open_records
from serjax.runs.folder import Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="of configs/lips_small.yaml")
    parser.add_argument("--rooms", type=int, default=8, help="test rooms for each pair of clips")
    options = parser.parse_args()
    run, model = Run(options.run), options.run / "fold-1"
    config = build(EnhancementConfig, run.description()["config"], str(run.folder))
    records, enhancer = open_records(config.data.records), load_enhancer(model)
    rows, known = np.arange(len(records)), familiar_speakers(read_heard(model), records)
    stage = enhancer_stages(config, records, cache_folder(config, run), 1)[1](1, "test", rows)
    test = jax.jit(enhancer_task(enhancer.blueprint, config).test)
    samples, even = int(records.lengths.min()), dataclasses.replace(config.mixing, sir=(0, 0))
    lips = [records.reels["lips"].pictures(x, np.arange(lip_frames(samples))) for x in rows]

    results = collections.defaultdict(list)
    for pair, number in itertools.product(itertools.combinations(rows, 2), range(options.rooms)):
        room = jax.tree.map(lambda x, n=number: x[n % len(x)], stage.bank)
        voices = [records.audio(row)[0, :samples] for row in pair]
        sounds = np.stack([*voices, np.resize(stage.noises[number % len(stage.noises)], samples)])
        scene = jax.tree.map(
            lambda x: x[None], Scenes(sounds, np.int32(samples), room, np.ones(()))
        )
        mixture = mix(scene, jax.random.key(number)[None], even)
        paths = np.float32(room.direct_paths[:2, 0])
        targets = scipy.signal.fftconvolve(sounds[:2], paths, axes=1)[:, :samples]
        for shown, row in enumerate(pair):
            cued = mixture._replace(cue=mixture.cue._replace(lips=lips[row][None]))
            output = np.asarray(test(enhancer.variables, cued)[0][0])
            own, other = (si_snr(output, targets[x]) for x in (shown, 1 - shown))
            gain = own - si_snr(np.asarray(mixture.audio[0, 0]), targets[shown])
            heard = tuple(records.speakers[pair[x]] in known for x in (shown, 1 - shown))
            results[heard].append((own > other, gain))

    print(f"Clips of {samples / SAMPLE_RATE:.1f} s, equally loud, in test rooms and noise\n")
    print("| Lips shown | The other talker | Trials | The right talker is louder | SI-SNR gain |")
    print("|---" * 5 + "|")
    for heard, trials in sorted(results.items(), reverse=True):
        right, gain = np.mean(trials, axis=0)
        who = " | ".join("Trained on" if x else "New" for x in heard)
        print(f"| {who} | {len(trials)} | {right:.0%} | {gain:.1f} dB |")


if __name__ == "__main__":
    main()
