"""How transformers names the settings and tensors of HuBERT, wav2vec 2.0 and WavLM."""

import re
from typing import Any

import numpy as np

from serjax.weights.checkpoint import Checkpoint
from serjax.weights.names import Params, Rule, fill, linear, norm

# Settings that would change the network, with the only value that serjax implements.
_FIXED = {
    "hidden_act": "gelu",
    "feat_extract_activation": "gelu",
    "conv_pos_batch_norm": False,
    "add_adapter": False,
    "adapter_attn_dim": None,
}
_TOP = {
    "layers": "num_hidden_layers",
    "projection_norm": "feat_proj_layer_norm",
    "position_taps": "num_conv_pos_embeddings",
    "position_groups": "num_conv_pos_embedding_groups",
    "normalize_waveform": "do_normalize",
}
_WAVLM = {"buckets": "num_buckets", "farthest": "max_bucket_distance"}
_FRONT = {
    "widths": "conv_dim",
    "kernels": "conv_kernel",
    "strides": "conv_stride",
    "norm": "feat_extract_norm",
    "bias": "conv_bias",
}
_BLOCK = {
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
    "pre_norm": "do_stable_layer_norm",
    "norm_epsilon": "layer_norm_eps",
}


def _weight_norm(old: str, new: str) -> tuple[str, str]:
    return f"{_POSITIONS}.{old}", f"{_POSITIONS}.parametrizations.weight.{new}"


def _by_group(kernel: np.ndarray) -> np.ndarray:
    """(width, inputs, tap) to (tap, group, inputs, outputs)."""
    _, inputs, taps = kernel.shape
    return kernel.reshape(-1, inputs, inputs, taps).transpose(3, 0, 2, 1)


_CONVOLUTION = r"feature_extractor.conv_layers.\1"
_POSITIONS = "encoder.pos_conv_embed.conv"
_OURS, _THEIRS = r"block_(\d+)", r"encoder.layers.\1"
_RULES = [
    Rule(r"front/kernel_(\d+)", (f"{_CONVOLUTION}.conv.weight",), np.transpose),
    Rule(r"front/bias_(\d+)", (f"{_CONVOLUTION}.conv.bias",)),
    Rule(r"front/norm_scale_(\d+)", (f"{_CONVOLUTION}.layer_norm.weight",)),
    Rule(r"front/norm_bias_(\d+)", (f"{_CONVOLUTION}.layer_norm.bias",)),
    *norm("projection_norm", "feature_projection.layer_norm"),
    *linear("projection", "feature_projection.projection"),
    # wav2vec2-base-960h was published without it.
    Rule("time_mask/embedding", ("masked_spec_embed",), default=np.zeros),
    Rule("positions/magnitude", _weight_norm("weight_g", "original0"), np.ravel),
    Rule("positions/direction", _weight_norm("weight_v", "original1"), _by_group),
    Rule("positions/bias", (f"{_POSITIONS}.bias",)),
    *norm("norm", "encoder.layer_norm"),
    *linear(f"{_OURS}/attention/query", f"{_THEIRS}.attention.q_proj"),
    *linear(f"{_OURS}/attention/key", f"{_THEIRS}.attention.k_proj"),
    *linear(f"{_OURS}/attention/value", f"{_THEIRS}.attention.v_proj"),
    *linear(f"{_OURS}/attention/output", f"{_THEIRS}.attention.out_proj"),
    *norm(f"{_OURS}/attention_norm", f"{_THEIRS}.layer_norm"),
    *linear(f"{_OURS}/expand", f"{_THEIRS}.feed_forward.intermediate_dense"),
    *linear(f"{_OURS}/contract", f"{_THEIRS}.feed_forward.output_dense"),
    *norm(f"{_OURS}/mlp_norm", f"{_THEIRS}.final_layer_norm"),
    Rule("bucket_bias/rows", ("encoder.layers.0.attention.rel_attn_embed.weight",)),
    *linear(f"{_OURS}/attention/gate", f"{_THEIRS}.attention.gru_rel_pos_linear"),
    Rule(f"{_OURS}/attention/gate_scale", (f"{_THEIRS}.attention.gru_rel_pos_const",), np.ravel),
]


def read_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """The fields of a `HubertConfig` or a `WavLmConfig`. Their defaults are transformers' own."""
    settings = checkpoint.supported_settings(_FIXED)
    if settings.get("model_type") != "hubert":  # transformers reads this key for HuBERT alone
        settings.pop("feat_proj_layer_norm", None)
    top = _TOP | _WAVLM if settings.get("model_type") == "wavlm" else _TOP

    def pick(names: dict[str, str]) -> dict[str, Any]:
        return {ours: settings[theirs] for ours, theirs in names.items() if theirs in settings}

    return pick(top) | {"front": pick(_FRONT), "block": pick(_BLOCK)}


def read_params(checkpoint: Checkpoint, shapes: Params) -> Params:
    # A checkpoint with a task head keeps the encoder under a prefix.
    tensors = {
        re.sub(r"^(hubert|wav2vec2|wavlm)\.", "", k): v for k, v in checkpoint.tensors().items()
    }
    return fill(shapes, tensors, _RULES, checkpoint.name)
