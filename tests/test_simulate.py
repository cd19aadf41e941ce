"""`serjax simulate`, and what may be mixed with what."""

import csv
import dataclasses

import numpy as np
import pytest
import scipy.signal
import soundfile

from serjax import InputError
from serjax.experiments.stages import PARTS, Stages
from serjax.preparation.noise import load_noise
from serjax.preparation.responses import measured_bank
from serjax.records.index import open_records
from serjax.records.order import Plan
from serjax.rooms.config import RoomsConfig
from tests import rooms
from tests.sounds import babble, save

pytestmark = pytest.mark.usefixtures("quick_compiles")

QUICK = ("rooms.order=2", "rooms.t60=0.2,0.3", "--array", "respeaker4")


@pytest.fixture
def simulate(run, voice_records, noise_folder):
    return lambda *more: run("simulate", voice_records, "--noise", noise_folder, *QUICK, *more)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_manifest_describes_aligned_files_and_can_be_prepared(simulate, run, tmp_path):
    (tmp_path / "sim").mkdir()
    assert simulate("--out", "sim")[0] == 0
    with (tmp_path / "sim/manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 12 and {row["split"] for row in rows} == set(PARTS)
    assert len({(row["speaker"], row["split"]) for row in rows}) == 6
    for row in rows:
        mixture, target = (soundfile.read(tmp_path / "sim" / row[k])[0] for k in ("path", "target"))
        assert (mixture.shape, target.shape) == ((16_000, 4), (16_000,))
        # With the spectrum whitened, an echo cannot outweigh the direct path by its pitch.
        cross = np.fft.rfft(mixture[:, 0]) * np.fft.rfft(target).conj()
        assert np.fft.irfft(cross / np.abs(cross)).argmax() == 0
    prepare = ["prepare", "manifest", "sim/manifest.csv", "--array", "sim/array.txt"]
    assert run(*prepare, "--out", "records")[0] == 0
    assert set(open_records(tmp_path / "records").labels) == {"+1", "-1"}
    assert set(open_records(tmp_path / "records").conditions) == {"snr", "sir", "t60", "separation"}
    directions = sorted(float(row["direction"]) for row in rows)
    assert sorted(open_records(tmp_path / "records").directions) == pytest.approx(directions)


def test_the_seed_alone_decides_the_audio(simulate, tmp_path):
    for name, options in {"a": ["--workers", 1], "b": ["--workers", 2], "c": ["--seed", 1]}.items():
        assert simulate("--out", name, "--part", "test", *options)[0] == 0
    a, b, c = (contents(tmp_path / name) for name in "abc")
    assert a == b
    assert all(a[name] != c[name] for name in a if name.suffix == ".wav")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "."], "choose a new or empty folder"),
        (["--out", "sim", "rooms.t60=0.05"], "its minimum is 0.097 s"),
        (["--out", "sim", "mixing.snrs=1"], "Did you mean 'mixing.snr'"),
        (["--out", "sim", "--part", "validation", "data.validation=0"], "no validation speakers"),
        (["--out", "sim", "--fold", 9], "1 to 5"),
    ],
)
def test_a_refusal_leaves_nothing_behind(simulate, tmp_path, options, cause):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, errors = simulate(*options)
    assert status == 1 and cause in errors
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_interferers_noise_and_rooms_stay_in_their_part(voice_records, noise_folder, tmp_path):
    records, noise = open_records(voice_records), load_noise(noise_folder)
    config = RoomsConfig("respeaker4", count=2, test_count=2, order=0)
    stages, heard = Stages(records, noise, config, tmp_path), []
    energies = [np.square(records.audio(row), dtype=float).sum() for row in range(12)]
    for part, examples in zip(PARTS, np.split(np.arange(12), 3), strict=True):
        stage, clips = stages.of(1, part, examples), np.tile(examples, 4)
        scenes = stage.read(Plan(16, 16_000, clips, 0 * clips), [(n,) for n in range(16)])
        found = np.square(scenes.sounds[:, 1], dtype=float).sum(axis=1)
        others = np.abs(found[:, None] - energies).argmin(axis=1)
        assert set(others) <= set(examples)
        assert (records.speakers[others] != records.speakers[clips]).all()
        heard += [*{x.tobytes() for x in stage.noises}, *set(stage.bank.t60.tolist())]
    assert len(set(heard)) == len(heard) == 8 + 6


@pytest.mark.parametrize(
    "names",
    ["1-N-A-0.wav 1-N-B-0.wav", "N-3-0-0.wav N-3-0-1.wav", "N/ch01.wav N/ch02.wav", "N.wav N.flac"],
)
def test_the_files_of_one_noise_recording_stay_together(tmp_path, names):
    for number in range(8):
        save(tmp_path / names.split()[number % 2].replace("N", str(number // 2)), babble(number))
    sizes = [len(sounds) for sounds in load_noise(tmp_path).parts(1, 5).values()]
    assert sorted(sizes) == [2, 2, 4]


def test_measured_responses_give_their_direction_and_direct_path(tmp_path):
    np.savetxt(array := tmp_path / "array.txt", rooms.circle(4, 0.05))
    impulse, azimuths = scipy.signal.unit_impulse(3000), (20, 130, 250)
    for azimuth in azimuths:
        responses = rooms.heard(impulse, azimuth=azimuth, distance=1.0, order=3)
        save(tmp_path / "office" / f"{azimuth}.wav", responses, subtype="FLOAT")
    config = RoomsConfig(str(array), measured=str(tmp_path / "office"))
    bank = measured_bank(config, 4, 0, 0)
    np.testing.assert_allclose(np.sort(bank.azimuths), [azimuths] * 4, atol=2)
    shares = [np.square(x, dtype=float).sum(axis=-1) for x in (bank.direct_paths, bank.responses)]
    truth = [np.square(rooms.heard(impulse, 4, 20, 1.0, order)).sum() for order in (0, 3)]
    assert np.mean(shares[0] / shares[1]) == pytest.approx(truth[0] / truth[1], abs=0.05)
    with pytest.raises(InputError, match=r"130\.wav: has 4 tracks, but the array has 15"):
        measured_bank(dataclasses.replace(config, array="linear15"), 4, 0, 0)
