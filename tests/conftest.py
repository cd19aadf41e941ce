import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from serjax import cli
from tests import recipes, rooms, sounds
from tests.checkpoints import write_tiny_checkpoint

# Set before JAX starts, so that every test of pmap really spans devices.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Converted weights and vectors go here, not into the user's. Downloads stay shared."""
    hub = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "huggingface"
    os.environ.setdefault("HF_HOME", str(hub))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora that docs/development.md describes."""
    folder = os.environ.get("SERJAX_TEST_DATA")
    if not folder:
        pytest.skip("needs real speech: set SERJAX_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_tiny_checkpoint(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tiny_records(tmp_path_factory):
    """Four speakers and three labels of `recipes.utterance`."""
    return recipes.prepare_tones(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory, tiny_encoder, tiny_records):
    path = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    return recipes.write_recipe(path, tiny_encoder, tiny_records)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, tiny_recipe):
    """A finished run with two folds and a final fit. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("run")
    with recipes.compiling_quickly(tmp_path_factory.getbasetemp() / "compiled"):
        recipes.train(tiny_recipe, folder)
    return folder


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in `tmp_path`, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["serjax", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def voice_records(tmp_path_factory):
    """Six speakers with two clips of `rooms.voice` each."""
    clips = [(rooms.voice(n, 1.0), f"speaker {n // 2}", ("+1", "-1")[n % 2]) for n in range(12)]
    return recipes.write_records(tmp_path_factory.mktemp("voices") / "records", clips).folder


@pytest.fixture(scope="session")
def noise_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    for seed in range(8):
        sounds.save(folder / f"{seed}.wav", sounds.babble(seed))
    return folder


@pytest.fixture(scope="module")
def quick_compiles(tmp_path_factory):
    with recipes.compiling_quickly(tmp_path_factory.getbasetemp() / "compiled"):
        yield
