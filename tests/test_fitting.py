"""What each fit is fed, and what it changes, for each head and each frozen part."""

import json

import jax
import numpy as np
import pytest

from serjax.inference.loading import load_system
from serjax.systems.encoders import load_pretrained
from serjax.training.loop import Fit, Trainer
from tests.recipes import PITCHES, read_predictions, train, utterance, write_records

pytestmark = pytest.mark.usefixtures("quick_compiles")

SHALLOW = ["model.depth=0.5", "train.evaluations=1", "data.validation=0", "train.final=false"]


def changed_parts(model, encoder):
    published = load_pretrained(str(encoder), depth=0.5)[1]
    trained = load_system(model).variables["params"]["encoder"]
    same = jax.tree.map(np.array_equal, published, trained)
    return {name for name, part in same.items() if not jax.tree.all(part)}


@pytest.fixture
def compiled():
    """The name of every program that XLA is asked for, eager operations included."""
    names = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


def test_a_bilstm_learns_200_lengths_above_a_frozen_front_in_few_programs(
    tiny_recipe, tiny_encoder, tmp_path, compiled
):
    random, labels = np.random.default_rng(0), list(PITCHES) * 67
    clips = [
        (utterance(labels[i], i, seconds), "pq"[i % 2], labels[i])
        for i, seconds in enumerate(random.uniform(0.2, 0.3, 200))
    ]
    settings = [*SHALLOW, f"data.records={write_records(tmp_path / 'records', clips).folder}"]
    settings += ["model.freeze=front", "head.kind=bilstm", "data.buckets=2", "train.steps=40"]
    settings += ["train.batch_size=12", "train.learning_rate=0.01"]
    assert train(tiny_recipe, tmp_path / "run", *settings)["ua"] > 0.7
    # Encoding has up to eight buckets, training two and scoring four. Starting takes a few more.
    assert 3 <= len(compiled) <= 8 + 2 + 4 + 6
    changed = changed_parts(tmp_path / "run" / "fold-1", tiny_encoder)
    assert "block_0" in changed and "front" not in changed


def test_an_unfrozen_encoder_trains_on_crops_and_scores_long_clips_whole(
    tiny_recipe, tiny_encoder, tmp_path, monkeypatch
):
    # The long clip is scored as two pieces of 8.5 s, and only its end is sad.
    long = np.concatenate([utterance("happy", seconds=12), utterance("sad", seconds=5)])
    clips = [(long, "p", "sad"), (long[::-1].copy(), "q", "sad")]
    clips += [(utterance(x, i), "pq"[i % 2], x) for i, x in enumerate(list(PITCHES) * 8)]
    records = write_records(tmp_path / "records", clips)
    shapes, fit = set(), Trainer.fit

    def watched_fit(trainer, variables, batches, *rest):
        shapes.update(batch.inputs.shape for batch in batches(range(9)))
        return fit(trainer, variables, batches, *rest)

    monkeypatch.setattr(Trainer, "fit", watched_fit)
    settings = [f"data.records={records.folder}", "model.freeze=none", "data.crop_seconds=0.4"]
    metrics = train(tiny_recipe, tmp_path / "run", *SHALLOW, *settings, fold=1)
    assert shapes == {(6, 6400)}
    assert metrics["ua"] > 0.7
    assert {"front", "block_0"} <= changed_parts(tmp_path / "run" / "fold-1", tiny_encoder)

    system = load_system(tmp_path / "run" / "fold-1")
    pieces = records.audio(0).reshape(2, -1)
    logits = jax.jit(system.blueprint.module().apply)(
        system.variables, pieces, np.full(2, 136_000)
    ).logits
    row = read_predictions(tmp_path / "run")[0]
    scores = [float(row[label]) for label in PITCHES]
    np.testing.assert_allclose(scores, jax.nn.softmax(logits).mean(0), atol=1e-4)


@pytest.fixture
def fits(monkeypatch):
    """Takes the place of training, and notes each fit's first epoch. Validation picks step 7."""
    noted = {}

    def fit(trainer, variables, batches, folder, validate, steps):
        [batch] = batches(range(1))
        real = batch.lengths > 0
        noted[folder.name] = batch.labels[real], batch.weights[real], steps
        return Fit(variables, 7 if validate else steps or 20, [])

    monkeypatch.setattr(Trainer, "fit", fit)
    return noted


@pytest.mark.parametrize(("kind", "totals"), [("balanced", [18, 18]), ("none", [24, 12])])
def test_class_weights_even_out_merged_labels(tiny_recipe, tiny_run, tmp_path, fits, kind, totals):
    settings = ["data.merge=angry:loud,happy:loud", f"train.class_weights={kind}"]
    settings += ["train.batch_size=36", f"data.cache={tiny_run / 'cache'}"]
    assert train(tiny_recipe, tmp_path, *settings)["labels"] == ["loud", "sad"]
    labels, weights, _ = fits["final"]
    np.testing.assert_allclose(np.bincount(labels, weights), totals, rtol=1e-6)


def test_refits_and_the_final_fit_stop_where_validation_did(tiny_recipe, tmp_path, fits):
    settings = ["train.refit=true", "train.batch_size=36", "data.labels=sad,angry"]
    metrics = train(tiny_recipe, tmp_path, *settings, "train.final=false")
    assert (metrics["labels"], metrics["examples"]) == (["angry", "sad"], 24)
    assert "final" not in fits
    train(tiny_recipe, tmp_path, *settings)  # a final fit can be added later
    assert {name: (len(labels), steps) for name, (labels, _, steps) in fits.items()} == {
        "search": (6, None),
        "fold-1": (12, 7),
        "fold-2": (12, 7),
        "final": (24, 7),
    }
    assert json.loads((tmp_path / "final" / "model.json").read_text())["step"] == 7
