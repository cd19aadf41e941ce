"""Speech scores against published values, plain formulas and the libraries; `serjax score`."""

import csv
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pesq
import pystoi
import pytest
import scipy.signal
import soundfile
import soxr
import typer
from typer.testing import CliRunner

from serjax.cli.score import score
from serjax.core.errors import InputError
from serjax.inference import scored_files
from serjax.inference.file_pairs import FilePair
from serjax.metrics import intrusive, speech, srmr
from serjax.metrics.speech import ALL, si_snr, speech_scores
from tests.sounds import babble, save

RATE = 16_000


def noisy(seed, seconds, rate=RATE):
    """An estimate and its reference."""
    clean = babble(seed, seconds, rate).astype(np.float64)
    return clean + 0.02 * np.random.default_rng(seed + 1).normal(size=len(clean)), clean


def plain_si_snr(estimate, reference):
    estimate, reference = estimate - estimate.mean(), reference - reference.mean()
    target = estimate @ reference / (reference @ reference) * reference
    return 20 * np.log10(np.linalg.norm(target) / np.linalg.norm(estimate - target))


def plain_srmr(audio, rate):
    """Sampled gammatone responses, recursive filters and whole frames. All eight bands count."""
    shift, time, hop = 9.26449 * 24.7, np.arange(rate // 4) / rate, rate * 64 // 1000
    energy = np.zeros(8)
    for centre in np.geomspace(125 + shift, rate / 2 + shift, 24)[:-1] - shift:
        pole = -1.019 * (centre + shift) / 9.26449 + 1j * centre
        order = np.arange(len(time))
        response = ((order + 1) * (order + 2) * (order + 3) * np.exp(2 * np.pi * pole * time)).real
        response /= abs(response @ np.exp(-2j * np.pi * centre * time))
        heard = scipy.signal.fftconvolve(audio, response)[: len(audio)]
        envelope = abs(scipy.signal.hilbert(heard))
        for band, w in enumerate(np.tan(np.pi * np.geomspace(4, 128, 8) / rate)):
            poles = [1 + w / 2 + w**2, 2 * w**2 - 2, 1 - w / 2 + w**2]
            passed = scipy.signal.lfilter([w / 2, 0, -w / 2], poles, envelope)
            padded = np.pad(passed, (3 * hop, -len(audio) % hop))
            frames = np.lib.stride_tricks.sliding_window_view(padded, 4 * hop)[::hop]
            energy[band] += np.sum((frames * np.hamming(4 * hop)) ** 2)
    return energy[:4].sum() / energy[4:].sum()


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the command in `tmp_path`, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scored_files, "usable_cores", lambda: 1)
    app = typer.Typer()
    app.command()(score)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def write(name, audio, rate=RATE):
    return save(Path(name), audio, rate, subtype="FLOAT" if name.endswith("wav") else "PCM_24")


def test_srmr_has_the_published_values(real_data):
    audio, rate = soundfile.read(real_data / "samples" / "srmr_reference.wav")
    assert speech_scores(audio, None, rate)["srmr"] == pytest.approx(6.116783821833282, rel=1e-10)
    assert srmr.srmr([audio], rate, normalised=True) == pytest.approx(2.300403317120358, rel=1e-10)


@pytest.mark.parametrize(("rate", "samples"), [(8_000, 4_801), (16_000, 9_600)])
def test_srmr_equals_the_plain_formula(rate, samples):
    audio = noisy(0, samples / rate, rate)[0]
    assert srmr.srmr([audio], rate) == pytest.approx(plain_srmr(audio, rate), rel=1e-9)


def test_srmr_in_pieces_has_no_seams_and_bounded_memory(monkeypatch):
    audio = noisy(0, 5, 8_000)[0]
    whole = srmr.srmr([audio], 8_000)
    monkeypatch.setattr(srmr, "_PIECE_HOPS", 32)
    assert srmr.srmr(np.array_split(audio, 7), 8_000) == pytest.approx(whole, rel=1e-4)

    def peak(repeats):
        tracemalloc.start()
        srmr.srmr([audio] * repeats, 8_000)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3) < 1.2 * peak(1)


@pytest.mark.parametrize("gain", [1, 1e-4, 32768])
def test_scores_equal_the_libraries_at_any_gain(gain):
    estimate, reference = noisy(0, 1.5)
    expected = {
        "si_snr": plain_si_snr(estimate, reference),
        "stoi": pystoi.stoi(reference, estimate, RATE),
        "pesq_nb": pesq.pesq(RATE, reference, estimate, "nb"),
        "pesq_wb": pesq.pesq(RATE, reference, estimate, "wb"),
        "srmr": srmr.srmr([estimate], RATE),
    }
    assert speech_scores(gain * estimate, gain * reference, RATE) == pytest.approx(expected, 1e-5)


def test_si_snr_in_pieces_is_that_of_the_whole():
    estimate, reference = noisy(0, 200, 1_000)
    estimate += np.linspace(0, 0.2, len(estimate))
    expected = pytest.approx(plain_si_snr(estimate, reference), abs=1e-9)
    assert speech_scores(estimate, reference, 1_000)["si_snr"] == expected
    assert si_snr(estimate, reference) == expected


def test_a_signal_against_itself_is_capped():
    audio = babble(0, 1)
    scores = speech_scores(audio, audio, RATE)
    assert [scores[name] for name in ALL[:4]] == pytest.approx([100, 1, 4.549, 4.644], abs=1e-3)
    assert si_snr(0 * audio, audio) == si_snr(audio, 0 * audio) == -100


@pytest.mark.parametrize(
    ("seconds", "rate", "gains", "given"),
    [
        (1, RATE, (0, 1), set()),
        (1, RATE, (1, 0), {"srmr"}),
        (1, RATE, (0, 0), set()),
        (2 / RATE, RATE, (1, 1), {"si_snr"}),
        (0.2, RATE, (1, 1), {"si_snr"}),
        (0.41, RATE, (1, 1), set(ALL) - {"stoi"}),
        (1, 8_000, (1, 1), set(ALL) - {"pesq_wb"}),
        (1, 4_000, (1, 1), {"si_snr"}),
    ],
)
def test_scores_that_do_not_exist_are_null_and_flagged(run, seconds, rate, gains, given):
    for name, audio, gain in zip(("e.wav", "r.wav"), noisy(0, seconds, rate), gains, strict=True):
        write(name, gain * audio, rate)
    result = run("e.wav", "--reference", "r.wav", "--format", "json")
    (entry,) = json.loads(result.stdout)
    assert result.exit_code == 0
    assert {name for name in ALL if entry[name] is not None} == given
    assert all(name in entry["note"] for name in set(ALL) - given)


def test_pesq_survives_more_utterances_than_it_has_room_for():
    time = np.arange(32 * 8_000) / 8_000
    bursts = np.random.default_rng(0).normal(size=len(time)) * (time % 0.45 < 0.22)
    scores = speech_scores(bursts, bursts, 8_000, ["pesq_nb"])
    assert scores == {"pesq_nb": pytest.approx(4.549, abs=1e-3)}


def test_long_audio_counts_the_pieces_where_the_reference_speaks(monkeypatch):
    monkeypatch.setattr(speech, "_PIECE_SECONDS", 1)
    estimate, reference = noisy(0, 1)
    names, (hiss, other) = (
        ["stoi", "pesq_wb"],
        1e-4 * np.random.default_rng(2).normal(size=(2, RATE)),
    )
    with_pause = speech_scores(np.r_[estimate, hiss], np.r_[reference, other], RATE, names)
    assert with_pause == pytest.approx(speech_scores(estimate, reference, RATE, names))
    dropped = speech_scores(np.r_[estimate, 0 * hiss], np.tile(reference, 2), RATE, names)
    assert dropped == {"stoi": pytest.approx(with_pause["stoi"] / 2), "pesq_wb": None}


def test_bad_arrays_are_named():
    audio = babble(0)
    for arguments, message in [
        ((audio[None], audio, RATE), r"shape \(1, 4000\)"),
        ((audio, audio * np.nan, RATE), "reference: has NaN"),
        ((audio, audio, 0), "sample rate"),
        ((audio, audio, RATE, ["sisnr"]), "Did you mean 'si_snr'"),
    ]:
        with pytest.raises(InputError, match=message):
            speech_scores(*arguments)


def test_other_rates_channels_and_a_padded_end_change_little(run):
    estimate, reference = (soxr.resample(each, 12_000, RATE) for each in noisy(0, 1.5, 12_000))
    first = np.pad(soxr.resample(estimate, RATE, 44_100), (0, 441))
    write("e.flac", [first, first[::-1]], 44_100)
    write("r.wav", reference)
    (entry,) = json.loads(run("e.flac", "--reference", "r.wav", "--format", "json").stdout)
    expected = speech_scores(estimate, reference, RATE)
    assert {name: entry[name] for name in ALL} == pytest.approx(expected, rel=0.01)
    assert entry["note"] == "the estimate's last 10 ms are unmatched; compared at 16000 Hz"
    (alone,) = json.loads(run("e.flac", "--format", "json").stdout)
    assert alone == {"path": "e.flac", "srmr": entry["srmr"]}


def test_folders_match_by_name_and_bad_files_stop_no_others(run):
    estimate, reference = noisy(0, 1)
    for name in ("a/good", "cut", "broken", "twice", "unused"):
        write(f"clean/{name}.flac", reference)
    write("clean/twice.aiff", reference)
    for name in ("a/good", "good", "twice", ".hidden"):
        write(f"out/{name}.wav", estimate)
    write("out/cut.wav", estimate[:8_000])
    Path("out/broken.wav").write_text("no sound")
    result = run("out", "--reference", "clean", "--format", "json")
    good, *bad = json.loads(result.stdout)
    assert result.exit_code == 1
    assert good.pop("path") == "out/a/good.wav"
    assert good == pytest.approx(speech_scores(estimate, reference, RATE), rel=1e-4)
    causes = ["is not audio", "lasts 0.500 s", "no reference clean/good.*", "could be any of"]
    for entry, cause in zip(bad, causes, strict=True):
        assert entry["path"] in entry["error"] and cause in entry["error"]
    assert "no estimate for clean/unused.flac" in result.stderr


def test_table_and_csv_without_pesq(run, monkeypatch):
    monkeypatch.setattr(intrusive, "has_pesq", lambda: False)
    estimate, reference = noisy(0, 1)
    poor = estimate - 0.95 * reference
    for name, audio in {"=a": poor, "b": estimate, "c": 0 * estimate}.items():
        write(f"out/{name}.wav", audio)
    write("r.wav", reference)
    result = run("out", "--reference", "r.wav", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    expected = [plain_si_snr(each, reference) for each in (poor, estimate)]
    assert expected[0] < 0
    assert [float(row["si_snr"]) for row in rows[:2]] == pytest.approx(expected, abs=1e-4)
    assert {row["pesq_nb"] + row["pesq_wb"] for row in rows} == {""}
    assert result.stderr.count("serjax[pesq]") == 1
    mean = run("out", "--reference", "r.wav").stdout.splitlines()[-1]
    assert mean.split()[:2] == ["mean", f"{np.mean(expected):.3f}"]
    assert mean.endswith("2 of 3 files")


def test_processes_give_the_same_scores_without_jax_or_tensorflow(run, tmp_path):
    for seed in range(2):
        write(f"out/{seed}.wav", noisy(seed, 1)[0])
    for name in ("jax", "tensorflow"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    arguments = ["out", "--reference", "out/0.wav", "--format", "csv"]
    program = "import typer; from serjax.cli.score import score; typer.run(score)"
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])])
    output = subprocess.check_output(
        [sys.executable, "-c", program, *arguments],
        env=os.environ | {"PYTHONPATH": path},
        text=True,
    )
    assert output == run(*arguments).stdout


class Fatal:
    """Ends the worker that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_dead_worker_costs_only_its_file(monkeypatch):
    monkeypatch.setattr(scored_files, "usable_cores", lambda: 2)
    pairs = [FilePair(Path("a.wav"), Fatal()), FilePair(Path("b.wav"), InputError("reached"))]
    assert [str(each) for each in scored_files.score_files(pairs)] == [
        "a.wav: the process that was scoring it died",
        "reached",
    ]
