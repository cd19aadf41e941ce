"""`Recognizer`, on a tiny run that tells three pitches apart."""

import jax
import numpy as np
import pytest

import serjax
from serjax import InputError, Recognizer
from serjax.core.silence import is_silent
from serjax.inference.enhancer import Enhancer
from serjax.media.audio import read_audio, resample
from serjax.media.recording import Recording
from tests import recipes, rooms
from tests.recipes import PITCHES, utterance
from tests.sounds import save

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(scope="module")
def recognizer(tiny_run):
    return Recognizer.load(tiny_run)


def scores(prediction):
    return [prediction.probabilities[label] for label in PITCHES]


@pytest.mark.parametrize("label", PITCHES)
def test_it_names_the_label(recognizer, label):
    prediction = recognizer.predict(utterance(label), 16_000)
    assert prediction.label == label
    assert sum(scores(prediction)) == pytest.approx(1)


def test_a_fold_predicts_what_its_run_reported(tiny_run, tiny_records):
    rows = [row for row in recipes.read_predictions(tiny_run) if row["fold"] == "2"][::4]
    recognizer = Recognizer.load(tiny_run / "fold-2")
    for row in rows:
        prediction = recognizer.predict(*read_audio(tiny_records.parent / "corpus" / row["path"]))
        np.testing.assert_allclose(scores(prediction), [float(row[x]) for x in PITCHES], atol=2e-3)


def test_the_form_of_the_samples_does_not_matter(recognizer):
    clip = utterance("happy")
    # Resampling cuts the top of the band, so start from a clip without it.
    clip = resample(resample(clip, 16_000, 14_000), 14_000, 16_000)
    expected = scores(recognizer.predict(clip, 16_000))
    for audio, rate in [
        (np.rint(clip * 32768).astype(np.int16), 16_000),
        (np.stack([clip, clip]), 16_000),
        (clip * 0.1, 16_000),
        (resample(clip, 16_000, 44_100), 44_100),
        (resample(clip, 16_000, 48_000), 48_000),
    ]:
        np.testing.assert_allclose(scores(recognizer.predict(audio, rate)), expected, atol=2e-3)


@pytest.mark.parametrize(
    "level",
    [0, 1e-4, np.linspace(0, 1e-3, 8000), 1e-4 * (np.arange(8000) == 900)],
    ids=["zeros", "hiss", "swell", "click"],
)
def test_silence_is_no_speech(recognizer, level):
    prediction = recognizer.predict(np.random.default_rng(0).normal(0, level, 8000), 16_000)
    assert (prediction.label, prediction.probabilities) == ("no speech", {})


def test_real_room_tone_is_silent_and_faint_speech_is_not(real_data):
    clips = [read_audio(path)[0][0] for path in sorted(real_data.glob("ravdess/*/*.flac"))[::24]]
    tones = [clip[:11_000] for clip in clips if np.abs(clip[:11_000]).max() < 1e-3]
    assert len(tones) > 20
    assert all(map(is_silent, tones))
    assert not any(is_silent(1e-4 * clip) for clip in clips)


@pytest.mark.parametrize("samples", [2, 399, 400])
def test_scraps_get_scores(recognizer, samples):
    assert sum(scores(recognizer.predict(utterance("angry")[:samples], 16_000))) == pytest.approx(1)


@pytest.mark.parametrize(
    ("audio", "cause"),
    [([], "no samples"), (np.ones((900, 2)), r"shape \(900, 2\)"), ([0, np.nan], "NaN")],
)
def test_bad_samples_are_named(recognizer, audio, cause):
    with pytest.raises(InputError, match=cause):
        recognizer.predict(audio, 16_000)


def test_long_audio_is_the_mean_of_the_pieces_that_sound(recognizer):
    parts = [utterance("sad", seconds=16), utterance("angry", seconds=16)]
    whole = recognizer.predict(
        np.concatenate([parts[0], 0 * parts[0], 0.02 * parts[0], parts[1]]), 16_000
    )
    expected = np.mean([scores(recognizer.predict(part, 16_000)) for part in parts], axis=0)
    np.testing.assert_allclose(scores(whole), expected, atol=1e-6)


def test_an_array_is_enhanced_first(recognizer):

    audio = rooms.with_hiss(
        rooms.heard(rooms.voice(0, 0.5)) + rooms.heard(rooms.voice(1, 0.5), 4, 130)
    )
    setting = {"array": rooms.circle(4), "direction": 40}
    expected = recognizer.predict(serjax.enhance(audio, 16_000, **setting), 16_000)
    assert recognizer.predict(audio, 16_000, **setting) == expected
    assert recognizer.predict(audio[0], 16_000) != expected


def test_many_lengths_compile_few_programs(tiny_run, caplog):
    recognizer, clip = Recognizer.load(tiny_run), utterance("sad", seconds=2)
    with jax.log_compiles():
        for samples in np.random.default_rng(0).integers(1000, 32_000, 200):
            recognizer.predict(clip[:samples], 16_000)
    assert sum(record.getMessage().startswith("Compiling") for record in caplog.records) == 3


def test_files_in_batches_get_what_each_gets_alone(recognizer, tmp_path):
    """Enough of one length to fill a batch, between others and a bad one."""
    labels, lengths = list(PITCHES) * 14, [0.5] * 35 + [1.5] * 7
    lengths = np.random.default_rng(0).permutation(lengths)
    for number, (label, seconds) in enumerate(zip(labels, lengths, strict=True)):
        save(tmp_path / f"{number}.wav", utterance(label, number, seconds))
    (tmp_path / "7.wav").write_bytes(b"broken")
    paths = [tmp_path / f"{number}.wav" for number in range(42)]
    results = recognizer.predict_recordings([Recording((x,)) for x in paths], Enhancer.of())
    assert isinstance(results.pop(7), InputError)
    alone = [recognizer.predict(*read_audio(path)) for path in paths if path.name != "7.wav"]
    np.testing.assert_allclose([*map(scores, results)], [*map(scores, alone)], atol=1e-3)
