"""How transformers names the settings and tensors of Whisper's encoder."""

import re
from typing import Any

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.weights.checkpoint import Checkpoint
from serjax.weights.names import Params, Rule, fill, linear, norm

_FIXED: dict[str, Any] = {"activation_function": "gelu", "n_fft": 400, "hop_length": 160}
_DEFAULTS = {
    **{"d_model": 384, "encoder_attention_heads": 6, "encoder_ffn_dim": 1536},
    **{"encoder_layers": 4, "num_mel_bins": 80, "max_source_positions": 1500},
}


def _mel_filters(shape: tuple[int, ...]) -> np.ndarray:
    """They are stored with a model's weights, so that predicting need not import librosa."""
    import librosa.filters

    return librosa.filters.mel(sr=SAMPLE_RATE, n_fft=_FIXED["n_fft"], n_mels=shape[1]).T


def _taps_first(kernel: np.ndarray) -> np.ndarray:
    return kernel.T.reshape(-1, len(kernel))


_OURS, _THEIRS = r"block_(\d+)", r"layers.\1"
_RULES = [
    Rule("front/mel", (), default=_mel_filters),
    *linear("front/first", "conv1", _taps_first),
    *linear("front/second", "conv2", _taps_first),
    Rule("positions/rows", ("embed_positions.weight",)),
    Rule("time_mask/embedding", (), default=np.zeros),
    *norm("norm", "layer_norm"),
    Rule(f"{_OURS}/attention/key/bias", (), default=np.zeros),
    *linear(f"{_OURS}/attention/query", f"{_THEIRS}.self_attn.q_proj"),
    *linear(f"{_OURS}/attention/key", f"{_THEIRS}.self_attn.k_proj"),
    *linear(f"{_OURS}/attention/value", f"{_THEIRS}.self_attn.v_proj"),
    *linear(f"{_OURS}/attention/output", f"{_THEIRS}.self_attn.out_proj"),
    *norm(f"{_OURS}/attention_norm", f"{_THEIRS}.self_attn_layer_norm"),
    *linear(f"{_OURS}/expand", f"{_THEIRS}.fc1"),
    *linear(f"{_OURS}/contract", f"{_THEIRS}.fc2"),
    *norm(f"{_OURS}/mlp_norm", f"{_THEIRS}.final_layer_norm"),
]


def read_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """The fields of a `WhisperConfig`."""
    found = _DEFAULTS | checkpoint.supported_settings(_FIXED)
    sizes = {"heads": found["encoder_attention_heads"], "mlp_width": found["encoder_ffn_dim"]}
    return {
        "front": {"mels": found["num_mel_bins"], "width": found["d_model"]},
        "block": {"width": found["d_model"], "pre_norm": True, **sizes},
        "layers": found["encoder_layers"],
        "positions": found["max_source_positions"],
    }


def read_params(checkpoint: Checkpoint, shapes: Params) -> Params:
    tensors = {re.sub(r"^(model\.)?encoder\.", "", k): v for k, v in checkpoint.tensors().items()}
    return fill(shapes, tensors, _RULES, checkpoint.name)
