"""How CMGAN's published checkpoint names the generator's tensors."""

import re
from pathlib import Path

import numpy as np

from serjax.core.errors import InputError
from serjax.weights.checkpoint import Tensors, open_weights
from serjax.weights.names import Rule, convolution, linear, norm


def _activation(ours: str, their_norm: str, their_prelu: str) -> list[Rule]:
    return [*norm(ours, their_norm), Rule(f"{ours}/slopes", (f"{their_prelu}.weight",))]


def _dense_block(ours: str, theirs: str) -> list[Rule]:
    return [
        *convolution(rf"{ours}/conv(?P<n>\d)", rf"{theirs}.conv\g<n>"),
        *_activation(
            rf"{ours}/activation(?P<n>\d)", rf"{theirs}.norm\g<n>", rf"{theirs}.prelu\g<n>"
        ),
    ]


def _pointwise(weight: np.ndarray) -> np.ndarray:
    return weight.squeeze(2).T


_OURS, _THEIRS = r"(time|freq)_(\d+)", r"TSCB_\2.\1_conformer"
RULES = [
    *convolution("input", "dense_encoder.conv_1.0"),
    *_activation("input_activation", "dense_encoder.conv_1.1", "dense_encoder.conv_1.2"),
    *_dense_block("dense", "dense_encoder.dilated_dense"),
    *convolution("halve", "dense_encoder.conv_2.0"),
    *_activation("halve_activation", "dense_encoder.conv_2.1", "dense_encoder.conv_2.2"),
    *norm(rf"{_OURS}/(ff\d)_norm", rf"{_THEIRS}.\3.fn.norm"),
    *linear(rf"{_OURS}/(ff\d)_expand", rf"{_THEIRS}.\3.fn.fn.net.0"),
    *linear(rf"{_OURS}/(ff\d)_contract", rf"{_THEIRS}.\3.fn.fn.net.3"),
    *norm(f"{_OURS}/attention_norm", f"{_THEIRS}.attn.norm"),
    *linear(f"{_OURS}/attention/query", f"{_THEIRS}.attn.fn.to_q"),
    *linear(f"{_OURS}/attention/key_value", f"{_THEIRS}.attn.fn.to_kv"),
    *linear(f"{_OURS}/attention/output", f"{_THEIRS}.attn.fn.to_out"),
    Rule(f"{_OURS}/attention/distances", (f"{_THEIRS}.attn.fn.rel_pos_emb.weight",)),
    *norm(f"{_OURS}/conv_norm", f"{_THEIRS}.conv.net.0"),
    *linear(f"{_OURS}/conv_expand", f"{_THEIRS}.conv.net.2", _pointwise),
    *linear(f"{_OURS}/depthwise", f"{_THEIRS}.conv.net.4.conv", lambda x: x.squeeze(1).T),
    *norm(f"{_OURS}/batch_norm", f"{_THEIRS}.conv.net.5"),
    Rule(f"{_OURS}/batch_norm/mean", (f"{_THEIRS}.conv.net.5.running_mean",)),
    Rule(f"{_OURS}/batch_norm/variance", (f"{_THEIRS}.conv.net.5.running_var",)),
    Rule(f"{_OURS}/batch_norm/count", (), default=lambda shape: np.full(shape, 1e3)),
    *linear(f"{_OURS}/conv_contract", f"{_THEIRS}.conv.net.7", _pointwise),
    *norm(f"{_OURS}/post_norm", f"{_THEIRS}.post_norm"),
    *_dense_block(r"(\w+_decoder)/dense", r"\1.dense_block"),
    *convolution(r"(\w+_decoder)/sub_pixel", r"\1.sub_pixel.conv"),
    *_activation("(mask|complex)_activation", r"\1_decoder.norm", r"\1_decoder.prelu"),
    *convolution("mask", "mask_decoder.conv_1"),
    *convolution("mask_output", "mask_decoder.final_conv"),
    Rule("mask_slopes", ("mask_decoder.prelu_out.weight",)),
    *convolution("complex_output", "complex_decoder.conv"),
]


def read_generator(path: Path) -> tuple[Tensors, dict[str, int]]:
    """Its tensors, and the fields of a `CmganConfig` that they decide."""
    tensors = {name.removeprefix("module."): x for name, x in open_weights(path).items()}
    first, table = (
        "dense_encoder.conv_1.0.weight",
        "TSCB_1.time_conformer.attn.fn.rel_pos_emb.weight",
    )
    if first not in tensors or table not in tensors:
        raise InputError(f"{path}: is not a checkpoint of CMGAN's generator")
    width = len(tensors[first]())
    blocks = len({x[0] for name in tensors if (x := re.match(r"TSCB_\d+", name))})
    return tensors, {"width": width, "blocks": blocks, "heads": width // tensors[table]().shape[-1]}
