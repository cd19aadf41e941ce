"""A corpus that a tiny encoder can learn, and a recipe that learns it in seconds."""

import contextlib
import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.sounds import save

# Each label is a pitch in hertz. None is a multiple of the frame rate, so phase averages out.
PITCHES = {"angry": 1960, "happy": 582, "sad": 370}
SPEAKERS = ("ann", "bo", "cy", "di")

RECIPE = {
    "data": {"folds": 2, "buckets": 1},
    "model": {"freeze": "encoder"},
    "train": {"steps": 20, "batch_size": 6, "learning_rate": 0.05, "evaluations": 2},
}


def utterance(label, seed=0, seconds=0.5, rate=16_000):
    """A noisy tone that a model of `RECIPE` names `label`."""
    random, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    hertz = PITCHES[label] * random.uniform(0.999, 1.001)
    tone = np.sin(2 * np.pi * (hertz * time + random.uniform()))
    return (0.3 * tone + random.normal(0, 0.02, len(time))).astype(np.float32)


def prepare_tones(folder, speakers=SPEAKERS, labels=tuple(PITCHES), takes=3, seed=0):
    """Returns the records' folder. The clips lie beside it, in corpus/SPEAKER/LABEL."""
    from serjax.preparation.prepare import prepare

    random = np.random.default_rng(seed)
    for speaker in speakers:
        for label in labels:
            for take in range(takes):
                # Nearly equal lengths share one bucket, and so one compiled program.
                audio = utterance(label, random.integers(2**31), random.uniform(0.49, 0.5))
                save(folder / "corpus" / speaker / label / f"{take}.wav", audio)
    prepare("folder", folder / "corpus", folder / "records")
    return folder / "records"


def write_records(folder, clips, corpus="manifest"):
    """Records of (audio, speaker, label, other fields) rows, with no sound files in between."""
    from serjax.records.index import open_records
    from serjax.records.schema import Example, quantize
    from serjax.records.writer import RecordsWriter

    folder.mkdir(parents=True)
    writer = RecordsWriter(folder, corpus)
    for number, (audio, speaker, label, *fields) in enumerate(clips):
        named = {"path": f"{number}.wav", "speaker": speaker, "label": label, **dict(*fields)}
        writer.add(Example(quantize(audio[None]), **named))
    writer.finish()
    return open_records(folder)


def write_recipe(path, encoder, records):
    data = RECIPE["data"] | {"records": str(records)}
    path.write_text(json.dumps(RECIPE | {"encoder": str(encoder), "data": data}))
    return path


def configure(recipe, *overrides):
    from serjax.core.config import load_config
    from serjax.experiments.config import Config

    return load_config(Config, recipe, overrides)


def train(recipe, out, *overrides, fold=None):
    from serjax.experiments import cross_validation

    return cross_validation.train(configure(recipe, *overrides), out, fold)


@contextlib.contextmanager
def compiling_quickly(cache):
    """Tiny models spend their time compiling, so optimise less and share programs on disk."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    options = {
        "jax_disable_most_optimizations": True,
        "jax_compilation_cache_dir": str(cache),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    before = {name: jax.config.values[name] for name in options}

    def apply(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    with pytest.MonkeyPatch.context() as patch:
        for name, value in options.items():
            patch.setenv(name.upper(), str(value))
        apply(options)
        try:
            yield
        finally:
            apply(before)


def run_python(*arguments, devices=4):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )


def read_predictions(folder):
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def predicted_scores(folder, labels=tuple(PITCHES)):
    """A row a clip, in the order of their paths."""
    rows = sorted(read_predictions(folder), key=lambda row: row["path"])
    return np.array([[float(row[label]) for label in labels] for row in rows])
