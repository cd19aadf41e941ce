"""The shipped recogniser, the demo and the wheel. The first two download whisper-small once."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path

import hatchling.build
import numpy as np
import pytest
import soundfile

import serjax
from serjax.core.geometry import load_array, plane_wave_delays
from serjax.core.shipped import SHIPPED, find_config
from serjax.experiments.heard import read_heard
from serjax.experiments.report.demo import beam_pattern
from serjax.inference.loading import SHIPPED_RECOGNIZER, load_system
from serjax.media.audio import read_audio

ROOT = Path(__file__).parents[1]
TEST_ACTORS = [str(1000 + x) for x in (4, 10, 16, 22, 28, 34, 46, 52, 58, 64, 76, 88)]


def test_it_has_its_shapes_and_never_heard_the_test_actors():
    assert len(load_system(SHIPPED_RECOGNIZER).blueprint.labels) == 6
    heard = read_heard(SHIPPED_RECOGNIZER)
    assert list(heard) == ["crema-d"] and not set(heard["crema-d"]) & set(TEST_ACTORS)
    assert {path.name[:4] for path in SHIPPED.glob("demo/*.opus")} <= set(TEST_ACTORS)


def test_it_names_the_emotions_of_actors_that_it_never_heard(real_data):
    recognizer = serjax.Recognizer.load()
    paths = [x for actor in TEST_ACTORS[::2] for x in real_data.glob(f"crema-d/{actor}_DFA_*")]
    found = [recognizer.predict(*read_audio(path)).label[:3].upper() for path in paths]
    assert np.mean([label in path.name for label, path in zip(found, paths, strict=True)]) > 0.6


def test_the_demo_writes_a_page_whose_command_works(run, tmp_path):
    status, output, _ = run("demo", "--out", "shown")
    assert status == 0
    rows = [re.split(r"  +", line) for line in output.splitlines()[1:3]]
    assert all(after.startswith(acted) for _, acted, _, _, after in rows)
    page = (tmp_path / "shown" / "demo.html").read_text(encoding="utf-8")
    sounds = re.findall(r'src="data:audio/wav;base64,([^"]+)"', page)
    assert len(sounds) == page.count("<img") == 5 and "CREMA-D" in page
    assert soundfile.info(io.BytesIO(base64.b64decode(sounds[0]))).duration > 3
    command = re.search(r"<code>serjax (.+?)</code>", page)[1].split()
    assert json.loads(run(*command, "--format", "json")[1])[0]["label"] == rows[0][1]


def test_the_beam_points_at_the_kept_source_and_away_from_the_other():
    positions, random = load_array("linear15"), np.random.default_rng(0)
    sources, hertz = random.normal(size=(2, 32_000)), np.fft.rfftfreq(32_000, 1 / 16_000)
    delays = plane_wave_delays(positions, np.array([60, 110]))[..., None]
    heard = np.fft.irfft(
        (np.fft.rfft(sources)[:, None] * np.exp(-2j * np.pi * hertz * delays)).sum(0)
    )
    pattern = beam_pattern(heard, sources[0], positions)
    assert abs(pattern.argmax() - 60) <= 2 and pattern[110] < -25


def test_a_wheel_holds_the_models_the_clips_and_the_recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = zipfile.ZipFile(tmp_path / hatchling.build.build_wheel(str(tmp_path))).namelist()
    recipes = [
        f"serjax/shipped/{x.relative_to(ROOT).as_posix()}" for x in ROOT.glob("configs/**/*.yaml")
    ]
    shipped = [x.relative_to(SHIPPED.parents[1]).as_posix() for x in SHIPPED.rglob("*.*")]
    assert {*recipes, *shipped} <= set(names)


@pytest.mark.parametrize("name", ["configs/audio.yaml", "configs/ravdess/best.yaml"])
def test_recipes_are_found_from_anywhere_but_a_users_own_comes_first(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert find_config(Path(name)).read_bytes() == (ROOT / name).read_bytes()
    Path(name).parent.mkdir(parents=True)
    Path(name).touch()
    assert find_config(Path(name)) == Path(name)
