import errno
import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

from serjax.core.errors import InputError
from serjax.preparation import clips
from serjax.preparation.destination import replacing
from serjax.preparation.prepare import prepare
from serjax.records import writer
from serjax.records.index import open_records
from tests.sounds import agreement_db, babble, chord, encode, save, silent_video

NAMES = ["ann/calm/1.wav", "ann/sad/1.wav", "bo/calm/1.wav", "bo/sad/1.wav"]


@pytest.fixture
def corpus(tmp_path):
    for seed, name in enumerate(NAMES):
        save(tmp_path / "corpus" / name, babble(seed, 0.2 + seed / 10))
    return tmp_path / "corpus"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "records"


def test_the_index_finds_exact_audio_in_the_shards(corpus, out, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 10_000)
    prepare("folder", corpus, out)
    records = open_records(out)
    assert records.paths.tolist() == [str(corpus / name) for name in NAMES]
    assert records.speakers.tolist() == ["ann", "ann", "bo", "bo"]
    assert records.labels.tolist() == ["calm", "sad", "calm", "sad"]
    assert records.shards.tolist() == [0, 0, 1, 2]
    assert (records.corpus, records.channels, records.array) == ("folder", 1, None)
    assert np.isnan(records.directions).all()
    for row, path in enumerate(records.paths):
        shard = records.shard_paths[records.shards[row]].read_bytes()
        stored = np.frombuffer(shard, "<i2", records.lengths[row], records.offsets[row])
        np.testing.assert_array_equal(stored / 32768 * records.gains[row], soundfile.read(path)[0])


def test_tfds_reads_the_same_examples(corpus, out, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(writer, "SHARD_BYTES", 10_000)
    shutil.copy(corpus / NAMES[0], corpus / "bo/sad/conflict.wav")
    records = prepare("folder", corpus, out).records
    builder = tfds.builder_from_directory(out)
    examples = {
        example["path"].decode(): example
        for example in tfds.as_numpy(builder.as_dataset(split="train"))
    }
    assert builder.info.splits["train"].num_examples == len(examples) == 3
    for name in NAMES[1:]:
        example = examples[str(corpus / name)]
        assert [example["speaker"].decode(), example["label"].decode()] == name.split("/")[:2]
        audio = example["audio"][:, 0] / 32768 * example["gain"]
        np.testing.assert_array_equal(audio, soundfile.read(corpus / name)[0])
    assert set(examples) == set(records.paths)


def test_preparing_does_not_load_tensorflow_or_jax(corpus, out):
    script = (
        "import sys; from serjax.preparation.prepare import prepare; prepare(*sys.argv[1:]);"
        "assert not {'tensorflow', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "folder", corpus, out], check=True)


@pytest.mark.parametrize("scale", [1e-5, 1, 30_000])
def test_float_audio_keeps_its_precision_at_any_level(tmp_path, out, scale):
    save(tmp_path / "c/ann/sad/1.wav", chord(1, 16_000) * scale, subtype="FLOAT")
    records = prepare("folder", tmp_path / "c", out).records
    assert agreement_db(records.audio(0)[0], chord(1, 16_000) * scale) > 80


@pytest.mark.parametrize("extreme", [-32768, 32767, 16384, -16384, 1])
def test_the_extremes_of_16_bits_are_exact(tmp_path, out, extreme):
    save(tmp_path / "c/ann/sad/1.wav", np.array([extreme, 1, 0], np.int16))
    records = prepare("folder", tmp_path / "c", out).records
    assert (records.audio(0) * 32768).tolist() == [[extreme, 1, 0]]


def test_channels_become_the_mean_of_the_live_ones_at_16_khz(tmp_path, out):
    def sounds(rate):
        return chord(1, rate), 0.3 * np.sin(2 * np.pi * 3000 * np.arange(rate) / rate)

    first, second = sounds(44_100)
    save(tmp_path / "c/ann/sad/1.wav", [0 * first, first, first, second], 44_100)
    (audio,) = prepare("folder", tmp_path / "c", out).records.audio(0)
    assert agreement_db(audio[500:-500], np.mean(sounds(16_000), axis=0)[500:-500]) > 60


def test_an_array_keeps_channels_spans_and_directions(tmp_path, out):
    audio = np.stack([babble(0, 1), babble(1, 1), np.zeros(16_000)])
    save(tmp_path / "room.wav", audio)
    save(tmp_path / "stereo.wav", audio[:2])
    (tmp_path / "table.csv").write_text(
        "path,label,speaker,direction,start,end,split\nroom.wav,sad,ann,30,0.25,0.5,train\n"
        "room.wav,calm,bo,120,0.25,0.5,test\nstereo.wav,sad,ann,,,,train\n"
    )
    summary = prepare("manifest", tmp_path / "table.csv", out, array=np.eye(3))
    records = summary.records
    np.testing.assert_array_equal(records.array, np.eye(3))
    np.testing.assert_array_equal(records.audio(1), audio[:, 4000:8000])
    assert (records.directions.tolist(), records.splits.tolist()) == ([30, 120], ["train", "test"])
    assert "stereo.wav: has 2 channels, but the array has 3" in summary.describe()


def test_each_bad_clip_is_listed_with_its_reason(corpus, out):
    folder = corpus / "ann/sad"
    (folder / "cut.wav").write_bytes((corpus / NAMES[0]).read_bytes()[:3000])
    (folder / "._1.wav").write_bytes(b"\0\5\26\7")
    (folder / "absent.wav").symlink_to("nowhere")
    save(folder / "silent.wav", np.zeros(4000))
    save(corpus / "stray.wav", babble(9))
    save(folder / "five minutes.wav", babble(7, 300, rate=100), rate=100)
    save(folder / "eleven minutes.wav", babble(8, 660, rate=100), rate=100)
    summary = prepare("folder", corpus, out)
    assert len(summary.records) == 5
    assert summary.records.lengths.max() == 300 * 16_000
    saved = json.loads((out / "skipped.json").read_text())
    reasons = {skip["name"].split("/")[-1]: skip["reason"] for skip in saved}
    expected = {
        "cut.wav": "truncated",
        "._1.wav": "resource fork",
        "absent.wav": "no such file",
        "silent.wav": "silent",
        "stray.wav": "does not match",
        "eleven minutes.wav": "longer than 10 minutes",
    }
    assert reasons.keys() == expected.keys()
    for name, cause in expected.items():
        assert cause in reasons[name]
        assert f"{name}: {reasons[name]}" in summary.describe()
    assert "5 clips, 0.08 hours" in summary.describe()
    assert "Speakers (2): ann, bo\nLabels (2): calm 2, sad 3" in summary.describe()


def test_a_take_falls_back_to_its_video(tmp_path, out):
    folder = tmp_path / "ravdess"
    silent_video(folder / "02-01-05-01-01-01-01.mp4")
    encode(folder / "01-01-05-01-01-01-01.mp4", babble(0), 16_000, "aac")
    (folder / "03-01-05-01-01-01-01.wav").touch()
    summary = prepare("ravdess", folder, out)
    assert summary.records.paths.tolist() == [str(folder / "01-01-05-01-01-01-01.mp4")]
    assert [skip.reason for skip in summary.skips] == ["the file is empty"]


@pytest.mark.parametrize("shard_bytes", [1, 10**6])
def test_copies_count_once_and_not_at_all_if_labels_conflict(corpus, out, monkeypatch, shard_bytes):
    monkeypatch.setattr(writer, "SHARD_BYTES", shard_bytes)
    save(corpus / "bo/sad/copy.flac", [soundfile.read(corpus / NAMES[3])[0]] * 2)
    shutil.copy(corpus / NAMES[1], corpus / "bo/calm/conflict.wav")
    summary = prepare("folder", corpus, out)
    records = summary.records
    assert records.paths.tolist() == [str(corpus / NAMES[row]) for row in (0, 2, 3)]
    for row, path in enumerate(records.paths):
        np.testing.assert_array_equal(records.audio(row)[0], soundfile.read(path)[0])
    assert len(summary.duplicates) == 2
    assert "bo/sad/copy.flac: is a duplicate of bo/sad/1.wav" in summary.describe()
    assert "ann/sad/1.wav, bo/calm/conflict.wav: has the same audio" in summary.describe()


def test_the_fingerprint_follows_content_alone(corpus, tmp_path, out, monkeypatch):
    first = prepare("folder", corpus, out).records.fingerprint
    moved = corpus.rename(tmp_path / "moved")
    for cores in (1, 7):
        monkeypatch.setattr(clips, "usable_cores", lambda cores=cores: cores)
        assert prepare("folder", moved, tmp_path / "other").records.fingerprint == first
    (moved / "bo/sad").rename(moved / "bo/sadder")
    relabelled = prepare("folder", moved, out).records.fingerprint
    save(moved / NAMES[0], 0.5 * soundfile.read(moved / NAMES[0])[0], subtype="FLOAT")
    assert len({first, relabelled, prepare("folder", moved, out).records.fingerprint}) == 3


def test_memory_does_not_hold_the_corpus(corpus, out, monkeypatch):
    monkeypatch.setattr(clips, "usable_cores", lambda: 2)
    prepare("folder", corpus, out)
    second = babble(0, 5)
    for shift in range(100):
        save(corpus / f"ann/sad/long{shift}.wav", np.roll(second, shift))
    tracemalloc.start()
    records = prepare("folder", corpus, out).records
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < records.lengths.sum() * 2 / 2


def test_a_failure_leaves_the_earlier_records(corpus, out, tmp_path, monkeypatch):
    before = prepare("folder", corpus, out).records.fingerprint
    with pytest.raises(InputError, match=r"(?s)no usable audio.*not named like EmoDB"):
        prepare("emodb", corpus, out)

    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, "write_json", full_disk)
    (corpus / NAMES[0]).unlink()
    with pytest.raises(InputError, match="No space left"):
        prepare("folder", corpus, out)
    assert open_records(out).fingerprint == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "records"]


def test_a_killed_job_is_cleared_up_and_a_live_one_refused(corpus, out, tmp_path):
    prepare("folder", corpus, out)
    shutil.copytree(out, tmp_path / ".records.new")
    out.rename(tmp_path / ".records.old")
    with pytest.raises(InputError, match="another `serjax prepare`"), replacing(out):
        prepare("folder", corpus, out)
    assert len(open_records(out)) == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "records"]


def test_nothing_but_records_is_replaced(corpus, out, tmp_path):
    for folder in (corpus, tmp_path):
        with pytest.raises(InputError, match="holds the corpus"):
            prepare("folder", corpus, folder)
    with pytest.raises(InputError, match="not empty"):
        prepare("folder", corpus, corpus / "ann")
    prepare("folder", corpus, out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        prepare("folder", corpus, out)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/records.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not empty"):
        prepare("folder", corpus, tmp_path / "other")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("*tfrecord*", lambda file: file.write_bytes(file.read_bytes()[:-1]), "truncated"),
        ("index.json", lambda file: file.unlink(), "missing"),
        ("index.json", lambda file: file.write_bytes(bytes(file.stat().st_size)), "not valid"),
        ("records.json", lambda file: file.unlink(), "no serjax records"),
        ("records.json", lambda file: file.write_text('{"format_version": 99}'), "version 99"),
    ],
)
def test_damaged_records_are_refused(corpus, out, name, damage, message):
    prepare("folder", corpus, out)
    damage(next(out.glob(name)))
    with pytest.raises(InputError, match=message):
        open_records(out)


def test_real_ravdess(real_data, out):
    summary = prepare("ravdess", real_data / "ravdess/Actor_07", out)
    records = summary.records
    assert len(records) == 59
    (copies,) = summary.duplicates
    assert [name[-25:-5] for name in copies.names] == [
        "03-01-03-01-02-01-07",
        "03-01-03-01-02-02-07",
    ]
    np.testing.assert_array_equal(records.audio(58)[0], soundfile.read(records.paths[58])[0])
