"""How transformers names the settings and tensors of ViT and of DINOv2."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from serjax.core.errors import InputError
from serjax.weights.checkpoint import Checkpoint, Tensors
from serjax.weights.names import Params, Rule, fill, linear, norm

MODEL_TYPES = ("vit", "dinov2")

_FIXED = {"hidden_act": "gelu", "num_channels": 3, "qkv_bias": True, "use_swiglu_ffn": False}
_DEFAULTS = {
    **{"hidden_size": 768, "num_attention_heads": 12, "num_hidden_layers": 12, "mlp_ratio": 4},
    **{"patch_size": 16, "layer_norm_eps": 1e-12, "image_mean": [0.5] * 3, "image_std": [0.5] * 3},
}
_MOST_PIXELS = 224  # DINOv2's table is for 518, but its preprocessor crops to this
_DINO_NAMES = {
    **{".norm1.": ".layernorm_before.", ".norm2.": ".layernorm_after."},
    **{".mlp.fc1.": ".intermediate.dense.", ".mlp.fc2.": ".output.dense."},
}
_SCALED = {"layer_scale1.lambda1": "attention.output.dense", "layer_scale2.lambda1": "output.dense"}
_CUBIC = -0.75  # PyTorch's; jax.image.resize has -0.5


def _patch_kernel(weight: np.ndarray) -> np.ndarray:
    return weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))


_OURS, _THEIRS = r"block_(\d+)", r"encoder.layer.\1"
_RULES = [
    *linear("patches", "embeddings.patch_embeddings.projection", _patch_kernel),
    Rule("first/rows", ("embeddings.cls_token",)),
    *norm("norm", "layernorm"),
    *linear(f"{_OURS}/attention/(query|key|value)", rf"{_THEIRS}.attention.attention.\2"),
    *linear(f"{_OURS}/attention/output", f"{_THEIRS}.attention.output.dense"),
    *norm(f"{_OURS}/attention_norm", f"{_THEIRS}.layernorm_before"),
    *linear(f"{_OURS}/expand", f"{_THEIRS}.intermediate.dense"),
    *linear(f"{_OURS}/contract", f"{_THEIRS}.output.dense"),
    *norm(f"{_OURS}/mlp_norm", f"{_THEIRS}.layernorm_after"),
]


def read_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """The fields of a `VitConfig`."""
    found: dict[str, Any] = _DEFAULTS | checkpoint.supported_settings(_FIXED)
    if (kind := found.get("model_type")) not in MODEL_TYPES:
        raise InputError(f"{checkpoint.name}: its model type is {kind}, not vit or dinov2")
    width = found["hidden_size"]
    block = {
        "width": width,
        "heads": found["num_attention_heads"],
        "mlp_width": found.get("intermediate_size", width * found["mlp_ratio"]),
        "pre_norm": True,
        "norm_epsilon": found["layer_norm_eps"],
    }
    pixels = found.get("image_size", _MOST_PIXELS)
    return {
        "block": block,
        "layers": found["num_hidden_layers"],
        "patch": found["patch_size"],
        "pixels": min(pixels, _MOST_PIXELS) if kind == "dinov2" else pixels,
        "mean": found["image_mean"],
        "deviation": found["image_std"],
    }


def read_params(checkpoint: Checkpoint, shapes: Params) -> Params:
    side = math.isqrt(shapes["positions"]["rows"].shape[0] - 1)
    resized = functools.partial(_resized_positions, side=side)
    positions = Rule("positions/rows", ("embeddings.position_embeddings",), resized)
    return fill(shapes, _as_vit(checkpoint.tensors()), [positions, *_RULES], checkpoint.name)


def _as_vit(tensors: Tensors) -> Tensors:
    """DINOv2 scales each branch's output, which is the same as scaling its last layer."""
    pattern = "|".join([r"^(?:vit|dinov2)\.", *map(re.escape, _DINO_NAMES)])
    named = {re.sub(pattern, lambda x: _DINO_NAMES.get(x[0], ""), k): v for k, v in tensors.items()}
    for name, scale in list(named.items()):
        for suffix, layer in _SCALED.items():
            if name.endswith(suffix):
                stem = name.removesuffix(suffix) + layer
                for each in named.keys() & {f"{stem}.weight", f"{stem}.bias"}:
                    named[each] = functools.partial(_scaled, named[each], scale)
    return named


def _scaled(tensor: Callable[[], np.ndarray], scale: Callable[[], np.ndarray]) -> np.ndarray:
    return (tensor().T * scale().astype(np.float32)).T


def _resized_positions(table: np.ndarray, side: int) -> Float[np.ndarray, "token width"]:
    """As transformers interpolates them for a picture of another size."""
    rows = table.reshape(-1, table.shape[-1]).astype(np.float32)
    old = math.isqrt(len(rows) - 1)
    weights, grid = _cubic_weights(old, side), rows[1:].reshape(old, old, -1)
    new = np.einsum("ia,jb,abw->ijw", weights, weights, grid, optimize=True)
    return np.concatenate([rows[:1], new.reshape(side * side, -1)])


def _cubic_weights(old: int, new: int) -> Float[np.ndarray, "new old"]:
    places = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(places).astype(int) + np.arange(-1, 3)
    gap = np.abs(taps - places)
    near = ((_CUBIC + 2) * gap - _CUBIC - 3) * gap**2 + 1
    far = _CUBIC * (((gap - 5) * gap + 8) * gap - 4)
    return np.einsum(
        "nt,nto->no", np.where(gap <= 1, near, far), np.eye(old)[taps.clip(0, old - 1)]
    )
