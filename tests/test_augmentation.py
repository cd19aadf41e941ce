"""Training copies, trimming and calibration."""

import dataclasses
import json

import numpy as np
import pytest
import scipy.special
from pystoi import stoi

from serjax import InputError, Recognizer
from serjax.experiments.augmentation import Augmentation
from serjax.inference.loading import load_system
from serjax.inference.room_tone import with_room_tone
from serjax.models.trimming import sounding_span
from serjax.preparation.drying import dried
from serjax.records.clips import audio_clips, interleaved
from serjax.records.index import open_records
from serjax.records.order import Plan
from serjax.records.pipeline import read_batch
from serjax.training.calibration import fit_temperature
from tests import recipes
from tests.recipes import utterance

pytestmark = pytest.mark.usefixtures("quick_compiles")

ROOMS = ("rooms.count=2", "rooms.order=2", "rooms.t60=0.25", "rooms.width=4", "rooms.height=3")


def rows_of(clips):
    every = np.arange(len(clips.lengths))
    batch = read_batch(clips, Plan(len(every), clips.lengths.max(), every, 0 * every))
    return batch.values()


def test_the_span_is_the_sound_and_a_fifth_of_a_second_each_side():
    clips = np.random.default_rng(0).normal(0, 1e-3, (3, 32_000)).astype(np.float32)
    clips[0, 9600:16_000] = clips[1, :6400] = utterance("sad", seconds=0.4)
    clips[1, 20_000:] = 9  # padding
    starts, lengths = sounding_span(clips, np.array([32_000, 20_000, 100]))
    assert (starts.tolist(), lengths.tolist()) == ([6400, 0, 0], [12_800, 9600, 100])


def test_only_a_very_clean_clip_gets_room_tone_whatever_its_silence():
    speech = utterance("sad", seconds=0.4)
    toned = with_room_tone(np.pad(speech, 6400))
    assert len(toned) == 6400 + 2 * 9600
    assert 10 * np.log10(speech.var() / toned[:9600].var()) == pytest.approx(30, abs=1.5)
    np.testing.assert_allclose(with_room_tone(np.pad(speech, 64_000) / 8), toned / 8, atol=1e-6)
    assert with_room_tone(toned) is toned


def test_drying_lowers_the_floor_and_keeps_the_speech():
    speech = np.pad(utterance("sad"), 8000)
    noisy = speech + np.random.default_rng(0).normal(0, 0.02, len(speech))
    dry = dried(noisy, np.random.default_rng(0))
    assert dry[:6000].std() < 0.1 * noisy[:6000].std()
    assert np.std((dry - speech)[8000:16_000]) < 0.6 * speech[8000:16_000].std()


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (20_000, 4))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    found = fit_temperature(scipy.special.softmax(3 * logits, axis=1), truth, np.ones(len(truth)))
    assert found == pytest.approx(3, rel=0.03)


def test_each_copy_is_its_own_clip_in_a_room(
    tiny_recipe, tiny_run, voice_records, noise_folder, tmp_path
):
    (tmp_path / "pair.txt").write_text("0 0 0\n0.1 0 0\n")
    keys = ("augment.copies=1", "augment.enhanced=0.4", f"rooms.array={tmp_path / 'pair.txt'}")
    config = recipes.configure(tiny_recipe, *ROOMS, *keys, f"data.noise={noise_folder}")
    records, system = open_records(voice_records), load_system(tiny_run)
    unfrozen = dataclasses.replace(system.blueprint.model, freeze="none")
    system = dataclasses.replace(
        system, blueprint=dataclasses.replace(system.blueprint, model=unfrozen)
    )
    examples = np.arange(4, 10)
    alone = dataclasses.replace(config, mixing=dataclasses.replace(config.mixing, sir=(9, 9)))
    [copies] = Augmentation(alone, records, tmp_path).copies(system, examples)
    assert copies.owners.tolist() == examples.tolist()
    sounds = rows_of(copies)
    likeness = np.array([[stoi(records.audio(x)[0], y, 16_000) for x in examples] for y in sounds])
    assert likeness.argmax(axis=1).tolist() == list(range(6))
    assert likeness.max() < 0.99

    both = interleaved([audio_clips(records), copies])
    pair = rows_of(both)[both.of(examples[:1])]
    original = records.audio(examples[0])[0]
    np.testing.assert_array_equal(pair[0, : len(original)], original)
    np.testing.assert_array_equal(pair[1, : sounds.shape[1]], sounds[0])


def test_a_trimmed_calibrated_run_with_copies(tiny_recipe, noise_folder, tmp_path):
    keys = ("augment.copies=1", f"data.noise={noise_folder}", "data.test_speakers=ann")
    keys += ("data.folds=null", "model.trim=true", "model.calibrate=true", "mixing.snr=20")
    keys += ("augment.dried=0.3",)
    assert recipes.train(tiny_recipe, tmp_path, *ROOMS, *keys)["ua"] == 1
    fold, final = (load_system(tmp_path / x).trained["calibration"] for x in ("fold-1", "final"))
    assert fold == final
    assert fold["temperature"]["value"] < 0.5  # it is always right, and should say so
    recognizer, clip = Recognizer.load(tmp_path), utterance("happy")
    short, long = (recognizer.predict(np.pad(clip, n), 16_000) for n in (6400, 32_000))
    assert long.probabilities == pytest.approx(short.probabilities, abs=1e-4)


def test_what_cannot_be_done_is_refused(tiny_recipe, noise_folder, tmp_path):
    with pytest.raises(InputError, match=r"add data\.noise"):
        recipes.train(tiny_recipe, tmp_path / "run", "augment.copies=1")
    with pytest.raises(InputError, match="needs validation speakers"):
        recipes.train(tiny_recipe, tmp_path / "run", "model.calibrate=true", "data.validation=0")
    records = recipes.prepare_tones(tmp_path, speakers=("1001", "1002"), takes=1)
    keys = (f"data.records={records}", f"data.noise={noise_folder}", "augment.copies=1")
    with pytest.raises(InputError, match="shipped enhancer was trained on 1001"):
        recipes.train(tiny_recipe, tmp_path / "run", *keys, "augment.enhanced=1")
    assert not (tmp_path / "run").exists()


def test_a_run_from_before_a_key_existed_has_its_default(tiny_recipe, tiny_run, tmp_path):
    description = json.loads((tiny_run / "run.json").read_text())
    for config in (description["config"], description["identity"]):
        del config["augment"], config["rooms"], config["model"]["trim"], config["data"]["noise"]
    (tmp_path / "run.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=r"settings: model\.trim was False and is now True\."):
        recipes.train(tiny_recipe, tmp_path, "model.trim=true")
