"""`serjax export` and `serjax fetch`."""

import json

import jax
import numpy as np
import pytest
import safetensors.numpy

import serjax
from tests import recipes
from tests.checkpoints import write_tiny_checkpoint
from tests.recipes import utterance

pytestmark = pytest.mark.usefixtures("quick_compiles")


def assert_the_program_agrees(folder, recognizer):
    """As docs/predicting.md runs it."""
    program = jax.export.deserialize(bytearray((folder / "program.jax").read_bytes()))
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    labels = json.loads((folder / "model.json").read_text())["blueprint"]["labels"]
    clips = [utterance("sad", seconds=0.71), utterance("angry", seconds=0.02)]
    batch = np.stack([np.resize(clip, len(clips[0])) for clip in clips])
    together = program.call(weights, batch, np.int32([len(clip) for clip in clips]))
    alone = program.call(weights, clips[1][None], np.int32([len(clips[1])]))
    for clip, scores in zip([*clips, clips[1]], [*together, *alone], strict=True):
        expected = recognizer.predict(clip, 16_000).probabilities
        assert dict(zip(labels, scores.tolist(), strict=True)) == pytest.approx(expected, abs=2e-3)


def test_an_export_stands_alone_and_scores_as_the_run_does(run, tiny_run, tmp_path):
    assert run("export", tiny_run, "--out", "model")[0] == 0
    original, exported = map(serjax.Recognizer.load, (tiny_run, tmp_path / "model"))
    clip = utterance("happy")
    assert exported.predict(clip, 16_000) == original.predict(clip, 16_000)
    assert_the_program_agrees(tmp_path / "model", original)
    status, _, errors = run("export", tiny_run, "--out", "model")
    assert status == 1 and "choose a new or empty folder" in errors


def test_a_bilstm_head_exports(run, tiny_recipe, tmp_path):
    recipes.train(tiny_recipe, tmp_path / "run", "head.kind=bilstm", "train.steps=2", fold=1)
    assert run("export", "run/fold-1", "--out", "model")[0] == 0
    assert_the_program_agrees(tmp_path / "model", serjax.Recognizer.load(tmp_path / "run/fold-1"))


def test_a_trimming_linear_model_exports(run, tiny_recipe, tmp_path):
    keys = ("head.kind=linear", "model.trim=true", "train.steps=2")
    recipes.train(tiny_recipe, tmp_path / "run", *keys, fold=1)
    assert run("export", "run/fold-1", "--out", "model")[0] == 0
    assert_the_program_agrees(tmp_path / "model", serjax.Recognizer.load(tmp_path / "run/fold-1"))


def test_fetch_needs_no_records_and_checks_the_model(run, tiny_encoder, tmp_path):
    (tmp_path / "c.yaml").write_text(f"encoder: {tiny_encoder}")
    assert run("fetch", "c.yaml")[:2] == (0, f"Ready: {tiny_encoder}\n")
    assert "needs no download" in run("fetch", "c.yaml", "task=enhancement")[1]
    status, _, errors = run("fetch", "c.yaml", f"encoder={tmp_path}")
    assert status == 1 and "has no config.json" in errors


def test_a_small_export_names_its_encoder_and_refuses_another(
    run, tiny_recipe, tmp_path, monkeypatch
):
    encoder = write_tiny_checkpoint(tmp_path / "encoder", seed=5)
    recipes.train(tiny_recipe, tmp_path / "run", f"encoder={encoder}", fold=1)
    assert run("export", "run/fold-1", "--out", "model", "--small")[0] == 0
    assert not any("encoder" in x for x in safetensors.numpy.load_file("model/model.safetensors"))
    assert run("fetch", "model")[1] == f"Ready: {encoder}\n"
    write_tiny_checkpoint(encoder, seed=6)
    original, small = map(serjax.Recognizer.load, ("run/fold-1", "model"))
    assert small.predict(utterance("sad"), 16_000) == original.predict(utterance("sad"), 16_000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(serjax.InputError, match="not those that the model was trained on"):
        serjax.Recognizer.load("model")
