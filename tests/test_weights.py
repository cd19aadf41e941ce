"""Loading checkpoints. tests/peers has the files that PyTorch itself wrote."""

import io
import json
import os
import pickle
import zipfile

import huggingface_hub
import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from serjax import InputError, load_encoder
from serjax.models.transformer import Execution
from serjax.systems.encoders import Architecture, load_pretrained
from tests.checkpoints import TINY, random_tensors, write_tiny_checkpoint

POSITIONS = "encoder.pos_conv_embed.conv"
QUERY = "encoder.layers.1.attention.q_proj.weight"


@pytest.fixture
def folder(tmp_path):
    return write_tiny_checkpoint(tmp_path / "tiny")


@pytest.fixture
def tensors():
    return random_tensors(TINY)


@pytest.fixture(scope="module")
def params(tmp_path_factory):
    return load_encoder(write_tiny_checkpoint(tmp_path_factory.mktemp("plain")))[1]


def load_with(folder, tensors):
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return load_encoder(folder)[1]


def assert_same(params, expected):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), params, expected)


def test_every_tensor_is_used(params, tensors):
    def values(tree):
        return np.sort(np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]))

    np.testing.assert_array_equal(values(params), values(tensors))


@pytest.mark.parametrize("prefix", ["hubert.", "wav2vec2."])
def test_a_task_head_is_left_out(folder, tensors, params, prefix):
    tensors = {prefix + name: tensor for name, tensor in tensors.items()}
    assert_same(load_with(folder, tensors | {"lm_head.weight": np.ones((32, 16))}), params)


def test_the_newer_spelling_of_the_weight_norm(folder, tensors, params):
    for old, new in (("weight_g", "original0"), ("weight_v", "original1")):
        tensors[f"{POSITIONS}.parametrizations.weight.{new}"] = tensors.pop(f"{POSITIONS}.{old}")
    assert_same(load_with(folder, tensors), params)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64])
def test_other_precisions_load_as_float32(folder, tensors, params, dtype):
    stored = {name: tensor.astype(dtype) for name, tensor in tensors.items()}
    rounded = jax.tree.map(lambda x: np.asarray(x).astype(dtype).astype(np.float32), params)
    assert_same(load_with(folder, stored), rounded)


def test_shards_load_and_a_lost_one_is_named(folder, tensors, params):
    homes = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(homes.values()):
        part = {name: tensor for name, tensor in tensors.items() if homes[name] == shard}
        safetensors.numpy.save_file(part, folder / shard)
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    assert_same(load_encoder(folder)[1], params)

    (folder / "part-1.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no part-1\.safetensors"):
        load_encoder(folder)


def test_a_tensor_that_only_training_reads_may_be_missing(folder, tensors):
    del tensors["masked_spec_embed"]
    np.testing.assert_array_equal(load_with(folder, tensors)["time_mask"]["embedding"], 0)


def test_all_bad_tensors_are_named_together(folder, tensors):
    del tensors[QUERY]
    tensors["encoder.layer_norm.bias"] = np.zeros(17, np.float32)
    tensors["feature_projection.projection.weight"][3, 4] = np.nan
    with pytest.raises(InputError) as refusal:
        load_with(folder, tensors)
    for words in (
        str(folder),
        f"{QUERY} is missing",
        "encoder.layer_norm.bias has shape (17,)",
        "feature_projection.projection.weight is not finite",
    ):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        (QUERY, np.ones((16, 8)), r"has shape \(16, 8\)"),
        (f"{POSITIONS}.weight_v", np.ones((16, 8)), r"has shape \(16, 8\)"),
        (f"{POSITIONS}.weight_v", np.ones((16, 5, 8)), r"has shape \(16, 5, 8\)"),
        (QUERY, np.ones((16, 16), np.int8), "holds int8"),
        (QUERY, np.ones((16, 16), ml_dtypes.float8_e4m3fn), "(cannot be read|holds float8)"),
    ],
)
def test_a_misshapen_or_quantised_tensor_is_named(folder, tensors, name, tensor, cause):
    with pytest.raises(InputError, match=f"{name} {cause}"):
        load_with(folder, tensors | {name: tensor})


def test_layers_above_the_chosen_depth_are_not_needed(folder, tensors, params):
    del tensors[QUERY]
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    architecture, lower = load_pretrained(str(folder), depth=0.5)
    assert architecture.module(Execution()).config.layers == 1
    assert_same(lower, {name: tree for name, tree in params.items() if name != "block_1"})


def test_an_architecture_survives_json(folder):
    architecture, _ = load_pretrained(str(folder))
    again = Architecture(architecture.family, json.loads(json.dumps(architecture.settings)))
    assert again.module(Execution()).config == load_encoder(folder)[0].config


def test_the_preprocessor_says_whether_to_normalise(folder):
    assert load_encoder(folder)[0].config.normalize_waveform
    (folder / "preprocessor_config.json").write_text('{"do_normalize": false}')
    assert not load_encoder(folder)[0].config.normalize_waveform


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def zipped(pickled):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
    return buffer.getvalue()


def after_the_legacy_header(pickled):
    return b"".join(pickle.dumps(item, 2) for item in (0x1950A86A20F9469CFC6C, 1001, {})) + pickled


@pytest.mark.parametrize("wrap", [zipped, after_the_legacy_header, bytes])
def test_a_pickle_that_calls_anything_is_refused_and_not_run(folder, tmp_path, wrap):
    trace = tmp_path / "it-ran"
    pickled = pickle.dumps({"weight": MakesAFolder(trace)}, 2)
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(wrap(pickled))
    with pytest.raises(InputError, match=r"pytorch_model\.bin: .*would run \w+\.mkdir"):
        load_encoder(folder)
    assert not trace.exists()
    pickle.loads(pickled)  # an ordinary reader does run it
    assert trace.exists()


LFS_STUB = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 377607901\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", None, r"has no config\.json"),
        ("config.json", b"{", "not valid JSON"),
        ("config.json", b"[]", "expected a JSON object"),
        ("config.json", b'{"model_type": "bert"}', "bert, not hubert or wav2vec2"),
        ("model.safetensors", None, r"has no model\.safetensors or .*pytorch_model\.bin"),
        ("model.safetensors", b"", r"model\.safetensors: refused"),
        ("model.safetensors", LFS_STUB, r"model\.safetensors: .*Git LFS"),
        ("pytorch_model.bin", LFS_STUB, r"pytorch_model\.bin: .*Git LFS"),
        ("pytorch_model.bin", b"", r"pytorch_model\.bin: refused"),
        ("pytorch_model.bin", zipped(b"")[:-30], r"pytorch_model\.bin: .*cut short"),
        ("model.safetensors.index.json", b'{"weight_map": [1]}', r"index\.json: .*weight_map"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_folder_is_explained(folder, name, content, cause):
    (folder / "model.safetensors").unlink()
    (folder / name).unlink(missing_ok=True)
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        load_encoder(folder)
    assert str(folder) in str(refusal.value)


def test_a_cut_file_is_refused(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors: refused"):
        load_encoder(folder)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hidden_act": "relu"}, "hidden_act=relu is not supported"),
        ({"add_adapter": True}, "add_adapter=True is not supported"),
        ({"sampling_rate": 8000}, "sampling_rate=8000 is not supported"),
        ({"feat_extract_norm": "batch"}, "norm=batch"),
        ({"hidden_size": "wide"}, "width=wide"),
        ({"num_attention_heads": 3}, "3 heads do not divide"),
        ({"num_attention_heads": 0}, "heads=0"),
        ({"num_conv_pos_embedding_groups": 3}, "3 position groups do not divide"),
        ({"conv_stride": [80, 2]}, "a width, a kernel and a stride"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(folder, settings, cause):
    (folder / "config.json").write_text(json.dumps(TINY | settings))
    with pytest.raises(InputError, match=cause) as refusal:
        load_encoder(folder)
    assert str(folder) in str(refusal.value)


def test_a_path_that_is_no_folder(folder):
    with pytest.raises(InputError, match="absent: no such folder"):
        load_encoder(folder / "absent")
    with pytest.raises(InputError, match="give the folder"):
        load_encoder(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtype": "float16"}, "'float32' or 'bfloat16'"),
        ({"dtype": "bf16"}, "'float32' or 'bfloat16'"),
        ({"dropuot": 0.1}, "Did you mean 'dropout'"),
        ({"attention": "cudnn"}, "needs dtype=bfloat16"),
    ],
)
def test_bad_options_are_refused(folder, options, cause):
    with pytest.raises(InputError, match=cause):
        load_encoder(folder, **options)


def test_a_hub_name_is_fetched_once_and_then_needs_no_network(folder, params, monkeypatch):
    def download(repository, name):
        if offline:
            raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")
        cache[repository, name] = str(folder / name)
        return cache[repository, name]

    cache = {}
    (folder / "preprocessor_config.json").write_text("{}")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *key: cache.get(key))
    for offline in (False, True):  # noqa: B007
        assert_same(load_encoder("someone/tiny")[1], params)
    with pytest.raises(InputError, match=r"someone/other: .*config\.json: no connection"):
        load_encoder("someone/other")
