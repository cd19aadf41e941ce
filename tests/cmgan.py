"""Random weights under the names of CMGAN's published checkpoint."""

import numpy as np


def random_generator(width, blocks, heads):
    random, tensors = np.random.default_rng(0), {}

    def layer(name, *shape, bias=True):
        mean, spread = (0, np.prod(shape[1:]) ** -0.5) if len(shape) > 1 else (0.7, 0.1)
        tensors[f"{name}.weight"] = random.normal(mean, spread, shape)
        if bias:
            tensors[f"{name}.bias"] = random.normal(0, 0.1, shape[0])

    def activation(norm, prelu, size=width):
        layer(norm, size)
        layer(prelu, size, bias=False)

    for name in (
        "dense_encoder.dilated_dense",
        "mask_decoder.dense_block",
        "complex_decoder.dense_block",
    ):
        for n in range(1, 5):
            layer(f"{name}.conv{n}", width, n * width, 2, 3)
            activation(f"{name}.norm{n}", f"{name}.prelu{n}")
    for name, shape in (
        ("dense_encoder.conv_1", (3, 1, 1)),
        ("dense_encoder.conv_2", (width, 1, 3)),
    ):
        layer(f"{name}.0", width, *shape)
        activation(f"{name}.1", f"{name}.2")
    for name in (f"TSCB_{n + 1}.{x}_conformer" for n in range(blocks) for x in ("time", "freq")):
        for norm in ("ff1.fn.norm", "ff2.fn.norm", "attn.norm", "conv.net.0", "post_norm"):
            layer(f"{name}.{norm}", width)
        for feed in ("ff1", "ff2"):
            layer(f"{name}.{feed}.fn.fn.net.0", 4 * width, width)
            layer(f"{name}.{feed}.fn.fn.net.3", width, 4 * width)
        layer(f"{name}.attn.fn.to_q", width, width, bias=False)
        layer(f"{name}.attn.fn.to_kv", 2 * width, width, bias=False)
        layer(f"{name}.attn.fn.to_out", width, width)
        layer(f"{name}.attn.fn.rel_pos_emb", 1025, width // heads, bias=False)
        layer(f"{name}.conv.net.2", 4 * width, width, 1)
        layer(f"{name}.conv.net.4.conv", 2 * width, 1, 31)
        layer(f"{name}.conv.net.5", 2 * width)
        layer(f"{name}.conv.net.7", width, 2 * width, 1)
        tensors[f"{name}.conv.net.5.running_mean"] = random.normal(0, 0.1, 2 * width)
        tensors[f"{name}.conv.net.5.running_var"] = random.uniform(0.5, 1, 2 * width)
    for name, size in (("mask_decoder", 1), ("complex_decoder", width)):
        layer(f"{name}.sub_pixel.conv", 2 * width, width, 1, 3)
        activation(f"{name}.norm", f"{name}.prelu", size)
    layer("mask_decoder.conv_1", 1, width, 1, 2)
    layer("mask_decoder.final_conv", 1, 1, 1, 1)
    layer("mask_decoder.prelu_out", 201, bias=False)
    layer("complex_decoder.conv", 2, width, 1, 2)
    return {name: np.float32(tensor) for name, tensor in tensors.items()}
