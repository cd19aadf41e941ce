"""Tiny random encoder checkpoints in transformers' format, written with NumPy alone."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

# The published window of 400 samples and hop of 320, in three layers, which compile quickly.
TINY = {
    "model_type": "wav2vec2",
    "conv_dim": [16, 16, 16],
    "conv_kernel": [80, 3, 2],
    "conv_stride": [80, 2, 2],
    "conv_bias": False,
    "feat_extract_norm": "group",
    "do_stable_layer_norm": False,
    "hidden_size": 16,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
# How the large models differ from the base ones, apart from their size.
LARGE_STYLE = {"conv_bias": True, "feat_extract_norm": "layer", "do_stable_layer_norm": True}


def write_tiny_checkpoint(folder, seed=0, **settings):
    """Writes config.json and model.safetensors. `settings` are keys of config.json."""
    folder, settings = Path(folder), TINY | settings
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    safetensors.numpy.save_file(random_tensors(settings, seed), folder / "model.safetensors")
    return folder


def add_ctc_head(folder, letters=("<pad>", "<unk>", "|", "A", "B")):
    settings = json.loads((folder / "config.json").read_text()) | {"vocab_size": len(letters)}
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    weight = np.random.default_rng(0).normal(size=(len(letters), settings["hidden_size"]))
    weight[:2] = 0  # so that it always says something
    head = {"lm_head.weight": np.float32(weight), "lm_head.bias": np.float32([-9, -9, 0, 0, 0])}
    safetensors.numpy.save_file(tensors | head, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(settings))
    (folder / "vocab.json").write_text(json.dumps({x: n for n, x in enumerate(letters)}))
    return folder


def random_tensors(settings, seed=0):
    """No bias is zero and no scale is one, so a tensor in the wrong place shows."""
    rng, tensors = np.random.default_rng(seed), {}
    width, mlp_width = settings["hidden_size"], settings["intermediate_size"]

    def weigh(name, *shape, bias=True):
        tensors[f"{name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        if bias:
            tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])

    def norm(name, size):
        tensors[f"{name}.weight"] = rng.normal(1, 0.1, size)
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, size)

    sizes = [1, *settings["conv_dim"]]
    for index, taps in enumerate(settings["conv_kernel"]):
        layer = f"feature_extractor.conv_layers.{index}"
        weigh(f"{layer}.conv", sizes[index + 1], sizes[index], taps, bias=settings["conv_bias"])
        if index == 0 or settings["feat_extract_norm"] == "layer":
            norm(f"{layer}.layer_norm", sizes[index + 1])
    norm("feature_projection.layer_norm", sizes[-1])
    weigh("feature_projection.projection", width, sizes[-1])
    tensors["masked_spec_embed"] = rng.uniform(size=width)

    taps, groups = settings["num_conv_pos_embeddings"], settings["num_conv_pos_embedding_groups"]
    tensors["encoder.pos_conv_embed.conv.weight_g"] = rng.uniform(1, 2, (1, 1, taps))
    tensors["encoder.pos_conv_embed.conv.weight_v"] = rng.normal(
        size=(width, width // groups, taps)
    )
    tensors["encoder.pos_conv_embed.conv.bias"] = rng.normal(0, 0.1, width)
    norm("encoder.layer_norm", width)
    for index in range(settings["num_hidden_layers"]):
        layer = f"encoder.layers.{index}"
        for name in ("q_proj", "k_proj", "v_proj", "out_proj"):
            weigh(f"{layer}.attention.{name}", width, width)
        norm(f"{layer}.layer_norm", width)
        weigh(f"{layer}.feed_forward.intermediate_dense", mlp_width, width)
        weigh(f"{layer}.feed_forward.output_dense", width, mlp_width)
        norm(f"{layer}.final_layer_norm", width)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def write_tiny_vit(folder, seed=0, width=8):
    """One block, on 2 by 2 patches."""
    rng, layer = np.random.default_rng(seed), "encoder.layer.0"
    settings = {"model_type": "vit", "hidden_size": width, "intermediate_size": width}
    settings |= {"num_attention_heads": 2, "num_hidden_layers": 1, "image_size": 8, "patch_size": 4}
    kernels = {"embeddings.patch_embeddings.projection": (width, 3, 4, 4), "layernorm": (width,)}
    kernels |= {f"{layer}.layernorm_{x}": (width,) for x in ("before", "after")}
    dense = [f"attention.attention.{x}" for x in ("query", "key", "value")]
    dense += ["attention.output.dense", "intermediate.dense", "output.dense"]
    kernels |= {f"{layer}.{name}": (width, width) for name in dense}
    shapes = {f"{name}.weight": shape for name, shape in kernels.items()}
    shapes |= {f"{name}.bias": (width,) for name in kernels}
    shapes["embeddings.cls_token"] = (1, 1, width)
    shapes["embeddings.position_embeddings"] = (1, 5, width)
    tensors = {name: np.float32(rng.normal(0, 0.3, shape)) for name, shape in shapes.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
