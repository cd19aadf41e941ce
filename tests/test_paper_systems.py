"""Every system of the papers' tables: built at full size, and trained briefly at a tiny one."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from serjax import enhance
from serjax.core.config import to_plain
from serjax.core.pictures import FACE_SHAPE
from serjax.experiments.config import EnhancementConfig
from serjax.experiments.evaluation import evaluate
from serjax.experiments.heard import read_heard
from serjax.experiments.in_room import InRoomJob
from serjax.experiments.study import running
from serjax.experiments.study.plan import Study
from serjax.inference.loading import load_enhancer
from serjax.models.vit import VitConfig
from serjax.parallel.devices import AXIS
from serjax.preparation.prepare import prepare
from serjax.runs.folder import Run
from serjax.systems.encoders import Architecture
from serjax.systems.enhancers import EnhancerBlueprint
from serjax.systems.recognition import Blueprint, digest
from serjax.systems.sight import Sight
from serjax.text.lexicon import Lexicon
from serjax.text.vectors import load_vectors
from tests.checkpoints import write_tiny_vit
from tests.cmgan import random_generator
from tests.recipes import read_predictions
from tests.rooms import voice
from tests.videos import plain, write_video

pytestmark = pytest.mark.usefixtures("quick_compiles")

LARGE = {"block": {"width": 1024, "heads": 16, "mlp_width": 4096, "pre_norm": True}, "layers": 24}
ENCODERS = {
    "facebook/hubert-base-ls960": (Architecture("hubert", {}), 94),
    "facebook/hubert-large-ll60k": (Architecture("hubert", LARGE), 315),
    "microsoft/wavlm-large": (Architecture("wavlm", LARGE), 315),
    None: (None, 0),
}


def millions(tree):
    return sum(x.size for x in jax.tree.leaves(tree)) / 1e6


@functools.cache
def shapes_of(encoder, model, head, text, fusion, video, vectors):
    sight = Sight(VitConfig(), video, 3) if video else None
    blueprint = Blueprint(tuple("abcd"), ENCODERS[encoder][0], model, head, text, fusion, sight)
    lexicon = text and Lexicon.looked_up(load_vectors(vectors), ["so"])
    inputs = np.zeros((1, 16_000), "f"), np.ones(1, int), blueprint.sentence(lexicon, "so")
    faces = np.zeros((1, 3, *FACE_SHAPE), np.uint8) if video else ()
    return jax.eval_shape(blueprint.module().init, jax.random.key(0), *inputs, faces)["params"]


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    path.write_text("so 1 0\nit 0 1\nis 1 1\n")
    return path


@pytest.mark.parametrize(("table", "rows"), [("table1", 11), ("table2", 12), ("thesis", 3)])
def test_each_builds_at_full_size(table, rows, vectors, tmp_path):
    keys = ["data.records=r", "data.noise=n", f"text.vectors={vectors}"]
    keys += ["stages.published_cmgan.given=ckpt"] * (table != "thesis")
    study = Study(Path(f"configs/iemocap/{table}.yaml"), keys, tmp_path)
    assert len(study.rows) == rows
    for config in (stage.config for stage in study.stages_for()):
        if isinstance(config, EnhancementConfig):
            settings = to_plain(getattr(config, config.enhancer))
            blueprint = EnhancerBlueprint(config.enhancer, settings, [[0, 0, 0]] * 15)
            assert millions(jax.eval_shape(blueprint.initialise, 0)["params"]) > 1.8
            continue
        text, video = config.text.vectors and config.text, config.video.encoder and config.video
        sections = config.model, config.head, text, config.fusion, video
        params = shapes_of(config.encoder, *sections, str(vectors))
        assert millions(params.get("encoder")) == pytest.approx(ENCODERS[config.encoder][1], abs=1)
        assert millions(params.get("face_encoder")) == pytest.approx(86 * bool(video), abs=1)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, tiny_encoder, noise_folder, vectors):
    """The folder of all the tiny studies, and the keys that shrink them."""
    folder, rows = tmp_path_factory.mktemp("paper"), ["path,label,speaker,text"]
    for number in range(12):
        write_video(folder / f"{number}.mp4", [plain(20 * number)] * 2, 3, voice(number, 0.7))
        rows.append(f"{number}.mp4,{'ab'[number % 2]},speaker {number // 2},so it is")
    (folder / "manifest.csv").write_text("\n".join(rows))
    prepare("manifest", folder / "manifest.csv", folder / "records")
    (folder / "array.txt").write_text("0 0 0\n0.1 0 0\n")
    keys = {
        "data": {"records": folder / "records", "noise": noise_folder, "folds": 3, "buckets": 1},
        "rooms": {
            "array": folder / "array.txt",
            "count": 2,
            "test_count": 2,
            "order": 1,
            "t60": 0.2,
        },
        "train": {"steps": 2, "batch_size": 4, "evaluations": 1},
        "model": {"depth": 0.5, "dtype": "float32", "remat": False},
        "head": {"units": 2, "hidden": 2},
        "hearing": {"mixtures": 2, "denoiser_units": 2},
        "video": {"encoder": write_tiny_vit(folder / "vit"), "units": 2},
        "text": {"vectors": vectors},
        "fusion": {"hidden": 4},
        "cascade": {"width": 4, "hidden": 4, "blocks": 1, "wpe_stacks": 1},
        "cmgan": {"width": 4, "blocks": 1, "heads": 1, "dropout": 0, "critic_loss": 0},
    }
    typed = [f"{x}.{key}={value}" for x, section in keys.items() for key, value in section.items()]
    return folder, [*typed, f"encoder={tiny_encoder}"]


def run_table(tiny, table, *keys, only=()):
    folder, shrinking = tiny
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running.jax, "clear_caches", lambda: None)
        study = Study(Path(f"configs/iemocap/{table}.yaml"), [*shrinking, *keys], folder / "out")
        return {row["system"]: row for row in running.run_study(study, only, fold=1).rows}


def test_table_2_trains_and_its_systems_meet_the_same_mixtures(tiny):
    rows, out = run_table(tiny, "table2"), tiny[0] / "out"
    assert [row["examples"] for row in rows.values()] == [8] * 12
    assert rows["raw"]["stoi"] == rows["raw_early"]["stoi"] != rows["mcse"]["stoi"]
    assert len({row["path"] for row in read_predictions(out / "mcse")}) == 8
    assert read_predictions(evaluate(out / "mcse")[1]) == read_predictions(out / "mcse")


def test_table_1_trains(tiny):
    published = tiny[0] / "ckpt.safetensors"
    safetensors.numpy.save_file(random_generator(4, 1, 1), published)
    rows = run_table(tiny, "table1", f"stages.published_cmgan.given={published}")
    assert len(rows) == 11
    # Its enhancement head is what is scored, where the plain model has only the mixture.
    assert rows["wavlm_se"]["srmr"] != rows["wavlm"]["srmr"] == rows["raw"]["srmr"]


def test_the_enhancement_loss_reaches_the_encoder(tiny, tmp_path):
    study = Study(Path("configs/iemocap/table1.yaml"), [*tiny[1], "rows=wavlm_se"], tmp_path)
    job = InRoomJob(study.rows[0].config, Run(tmp_path / "run"))
    variables, source = job.beginning(job.first, job.first.train, np.ones(24, np.float32))
    batch = jax.tree.map(lambda x: x[None], next(source(range(1))))

    def denoising(params, batch):
        inputs = batch, np.arange(4), jax.random.key(0)
        return job.task.measure(variables | {"params": params}, *inputs)[0]["denoising"].sum()

    mapped = jax.vmap(jax.grad(denoising), (None, 0), axis_name=AXIS)
    gradient = jax.jit(mapped)(variables["params"], batch)
    assert np.abs(gradient["encoder"]["block_0"]["expand"]["kernel"]).max() > 0
    assert not any(x.any() for x in jax.tree.leaves(gradient["head"]))


def test_the_thesis_table_trains(tiny):
    assert list(run_table(tiny, "thesis")) == ["gcn", "hubert", "fused"]


def test_the_emotion_loss_reaches_the_front_end_through_the_beamformer(tiny):
    run_table(tiny, "table2", "rows=joint", "stages.joint.train.weight_decay=0")
    out = tiny[0] / "out"
    before, after = (load_enhancer(out / x) for x in ("front_end/fold-1", "joint/fold-1/frontend"))
    for stage in ("wpe", "mvdr"):
        assert digest(before.variables["params"][stage]) != digest(after.variables["params"][stage])
    pair = np.stack([voice(0, 0.7), voice(1, 0.7)])
    assert np.isfinite(
        enhance(pair, 16_000, direction=9, model=out / "joint/fold-1/frontend")
    ).all()


def test_a_front_end_serves_another_corpus_unchanged(tiny):
    folder = tiny[0]
    rows = ["path,label,speaker"]
    for number in range(8):
        write_video(folder / f"other{number}.mp4", [plain(9)] * 2, 3, voice(50 + number, 0.7))
        rows.append(f"other{number}.mp4,{'ab'[number % 2]},other {number // 2}")
    (folder / "other.csv").write_text("\n".join(rows))
    prepare("manifest", folder / "other.csv", folder / "other")
    table = run_table(tiny, "table1", f"data.transfer={folder / 'other'}", only=["mcse"])
    assert 0 <= table["mcse"]["transfer_wa"] <= 1
    moved, source = folder / "out/mcse-transfer/fold-1", folder / "out/front_end/fold-1"
    assert digest(load_enhancer(moved / "frontend").variables) == digest(
        load_enhancer(source).variables
    )
    assert {name.split()[0] for name in read_heard(moved)["manifest"]} == {"speaker", "other"}


def test_a_front_end_that_heard_the_test_speakers_is_refused(run, tiny, tiny_recipe, noise_folder):
    run_table(tiny, "table2", only=["mcse"])
    keys = f"data.records={tiny[0] / 'records'}", f"data.noise={noise_folder}", "data.folds=3"
    front_end = f"frontend={tiny[0] / 'out/front_end/fold-1'}"
    status, _, error = run("train", tiny_recipe, *keys, front_end, "--fold", 2, "--out", "run")
    assert (status, "whom fold 2 tests" in error) == (1, True)
