import dataclasses
import re
from pathlib import Path

import pytest

from serjax.core.config import load_config, read_values, to_plain
from serjax.core.errors import InputError
from serjax.experiments.config import (
    Config,
    EnhancementConfig,
    PretrainingConfig,
    load_training_config,
)

ROOT = Path(__file__).parents[1]
PLAIN = "data:\n  records: r\ntrain:\n  steps: 7\n  learning_rate: 0.0001\n  refit: true\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(Config, tmp_path / "c.yaml", overrides)

    return load


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("0.0001", "1e-4").replace("true", "TRUE").replace("7", "'7'"),
        PLAIN + "head:\n  # kind: bilstm\n",
        PLAIN.replace("steps: 7", "<<: {steps: 7}"),
        "data.records: r\ntrain.steps: 7\ntrain: {learning_rate: 1e-4, refit: yes}",
    ],
)
def test_other_spellings_give_the_same_config(load, text):
    train = (config := load(PLAIN)).train
    assert (train.steps, train.learning_rate, train.refit) == (7, 1e-4, True)
    assert load(text) == config


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("train.steps=9", 9),
        ("train.final=false", False),
        ("train.clip_norm=null", None),
        ("init=", None),
        ("data.records=a: b #1=2", "a: b #1=2"),
        ("data.labels=sad, no,01", ["sad", "no", "01"]),
        ("data.labels=[sad,no,01]", ["sad", "no", "01"]),
        ("data.labels=de\u0301c\u0327u,x", ["déçu", "x"]),
        ("data.merge=calm:neutral,a:b", {"calm": "neutral", "a": "b"}),
        ("data.merge={calm:neutral}", {"calm": "neutral"}),
        ("data.merge={calm: neutral}", {"calm": "neutral"}),
        ("data.merge.calm=neutral", "neutral"),
    ],
)
def test_overrides(load, override, value):
    found = to_plain(load(PLAIN, override))
    for name in override.partition("=")[0].split("."):
        found = found[name]
    assert found == value


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (PLAIN.replace("steps", "stepz"), [], "key 'train.stepz'. Did you mean 'train.steps'?"),
        (PLAIN, ["train.learningrate=1"], "Did you mean 'train.learning_rate'?"),
        (PLAIN, ["trian.steps=1"], "unknown key 'trian'. Did you mean 'train'?"),
        (PLAIN, ["steps=1"], "Did you mean 'train.steps'?"),
        (PLAIN, ["train.seed=1"], "Did you mean 'seed'?"),
        (PLAIN, ["train.steps"], "not of the form KEY=VALUE"),
        (PLAIN, ["train.steps=0"], "train.steps=0: Input should be greater than 0"),
        (PLAIN, ["train.learning_rate=nan"], "finite"),
        (PLAIN, ["train.accumulation=99"], "cannot exceed batch_size"),
        (PLAIN, ["head=bilstm"], "head is a section"),
        (PLAIN, ["data.merge=calm"], "OLD:NEW"),
        (PLAIN, ["data.merge=calm:"], "data.merge.calm"),
        (PLAIN, ["model.freeze=all"], "'encoder', 'front' or 'none'"),
        ("seed: 1", [], "add data.records=VALUE"),
        (PLAIN.replace(" 7", ""), [], "train.steps needs a value"),
        (PLAIN + "  steps: 8", [], "'steps' appears twice"),
        (PLAIN + "train.steps: 8", [], "'train.steps' appears twice"),
        (PLAIN.replace("steps: ", "steps:\xa0"), [], "line 4 has a no-break space"),
        (PLAIN.replace("  steps", "\tsteps"), [], r"YAML at line 4: found character '\t'"),
        (f"# café\n{PLAIN}".encode("latin-1"), [], "not UTF-8"),
        ("seed: !!python/name:os.getcwd", [], "not valid YAML"),
        ("", [], "c.yaml: is empty"),
    ],
)
def test_mistakes_are_named(load, text, overrides, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text, *overrides)


@pytest.mark.parametrize(
    "path",
    [x for x in sorted(ROOT.glob("configs/**/*.yaml")) if "stages" not in read_values(x)],
    ids=lambda x: f"{x.parent.name}/{x.name}",
)
def test_the_recipes_need_only_their_data(path):
    noise = ["data.noise=n"] * ("data.noise=" in path.read_text())
    assert load_training_config(path, ["data.records=r", *noise]).data.records == "r"


def test_the_manual_lists_every_key_with_its_default():
    manual = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)` \| `([^`]+)` \|", manual, re.MULTILINE))
    required, known = ["data.records=r", "data.noise=n"], set()
    for kind, given in [
        (Config, required[:1]),
        (EnhancementConfig, required),
        (PretrainingConfig, required[:1]),
    ]:
        defaults, keys = load_config(kind, None, given), []
        for name, value in vars(defaults).items():
            section = dataclasses.is_dataclass(value)
            keys += [f"{name}.{key}" for key in vars(value)] if section else [name]
        own = ["task", *["model.time_mask"] * (kind is PretrainingConfig)]
        stated = [f"{key}={listed[key]}" for key in keys if key in listed and key not in own]
        assert load_config(kind, None, given + stated) == defaults
        known.update(keys)
    assert {*listed, "data.records", "data.noise"} == known


def test_a_config_builds_on_its_bases_in_order(tmp_path):
    (tmp_path / "under").mkdir()
    (tmp_path / "a.yaml").write_text("seed: 1\ntrain: {steps: 5, batch_size: 7}\ndata.records: r")
    (tmp_path / "b.yaml").write_text("train.steps: 6\nhead: {views: 3}")
    (top := tmp_path / "under" / "c.yaml").write_text(
        "base: [../a.yaml, ../b.yaml]\nseed: 2\nhead:"
    )
    config = load_training_config(top, ["train.warmup=0"])
    assert (config.seed, config.train.steps, config.train.batch_size, config.head.views) == (
        2,
        6,
        7,
        3,
    )
    (tmp_path / "b.yaml").write_text("base: under/c.yaml")
    with pytest.raises(InputError, match=r"c\.yaml: is its own base"):
        load_training_config(top)
