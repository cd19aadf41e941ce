"""ViT and DINOv2 against transformers, and Real-ESRGAN against the same arithmetic in PyTorch."""

import jax
import numpy as np
import pytest

from serjax import load_vit
from serjax.systems.upscaling import load_generator
from tests.esrgan import convert_ncnn

pytestmark = pytest.mark.peers


def error(ours, theirs):
    return np.linalg.norm(np.asarray(ours) - theirs.numpy()) / np.linalg.norm(theirs.numpy())


def compare_vit(name, pixels, **options):
    import torch
    import transformers

    module, params = load_vit(name, pixels=pixels)
    pictures = np.random.default_rng(0).integers(256, size=(2, pixels, pixels, 3), dtype=np.uint8)
    ours = jax.jit(module.apply)({"params": params}, pictures)
    values = torch.tensor((pictures / 255 - module.config.mean) / module.config.deviation)
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(name).double()
        theirs = model(values.permute(0, 3, 1, 2), output_hidden_states=True, **options)
    assert error(ours.last_hidden_state, theirs.last_hidden_state) < 1e-4
    assert error(ours.hidden_states[1], theirs.hidden_states[1]) < 1e-4


def test_the_published_vit():
    compare_vit("google/vit-base-patch16-224", 224)


def test_the_published_vit_on_smaller_pictures():
    compare_vit("google/vit-base-patch16-224", 96, interpolate_pos_encoding=True)


def test_the_published_dinov2():
    compare_vit("facebook/dinov2-small", 168)


def convolve(weights, name, x):
    import torch

    return torch.conv2d(x, weights[f"{name}.weight"], weights[f"{name}.bias"], padding=1)


def compare_generator(path, reference):
    import torch

    pictures = np.random.default_rng(0).random((2, 12, 10, 3), np.float32)
    module, params = load_generator(path)
    theirs = reference(torch.tensor(pictures).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    assert error(jax.jit(module.apply)({"params": params}, pictures), theirs) < 1e-4


def test_the_compact_generator_with_its_real_weights(real_data, tmp_path):
    import safetensors.torch
    import torch
    from torch.nn import functional

    copy = convert_ncnn(real_data / "weights/RealESRGAN_General_x4_v3.bin", tmp_path / "a.st")
    weights = {k.removeprefix("params."): v for k, v in safetensors.torch.load_file(copy).items()}
    torch.save({"params": weights}, tmp_path / "general.pth")

    def reference(pictures):
        x = pictures
        for number in range(0, 66, 2):
            x = torch.prelu(
                convolve(weights, f"body.{number}", x), weights[f"body.{number + 1}.weight"]
            )
        detail = functional.pixel_shuffle(convolve(weights, "body.66", x), 4)
        return detail + functional.interpolate(pictures, scale_factor=4)

    compare_generator(tmp_path / "general.pth", reference)


def test_rrdbnet_takes_the_averaged_weights(tmp_path):
    import torch
    from torch.nn import functional

    torch.manual_seed(0)
    units = [[f"body.{block}.rdb{unit}" for unit in (1, 2, 3)] for block in range(2)]
    sizes = {f"conv_{x}": (8, 8) for x in ("body", "up1", "up2", "hr")}
    sizes |= {"conv_first": (8, 3), "conv_last": (3, 8)}
    for unit in (name for block in units for name in block):
        sizes |= {f"{unit}.conv{n + 1}": (8 if n == 4 else 4, 8 + 4 * n) for n in range(5)}
    weights = {f"{name}.weight": torch.randn(*size, 3, 3) / 8 for name, size in sizes.items()}
    weights |= {f"{name}.bias": torch.randn(size[0]) / 8 for name, size in sizes.items()}
    torch.save(
        {"params": {k: -v for k, v in weights.items()}, "params_ema": weights}, tmp_path / "a.pth"
    )

    def activated(name, x):
        return functional.leaky_relu(convolve(weights, name, x), 0.2)

    def dense(name, x):
        parts = [x]
        for number in range(1, 5):
            parts.append(activated(f"{name}.conv{number}", torch.cat(parts, 1)))
        return x + 0.2 * convolve(weights, f"{name}.conv5", torch.cat(parts, 1))

    def reference(pictures):
        x = first = convolve(weights, "conv_first", pictures)
        for one, two, three in units:
            x = x + 0.2 * dense(three, dense(two, dense(one, x)))
        x = first + convolve(weights, "conv_body", x)
        for name in ("conv_up1", "conv_up2"):
            x = activated(name, functional.interpolate(x, scale_factor=2))
        return convolve(weights, "conv_last", activated("conv_hr", x))

    compare_generator(tmp_path / "a.pth", reference)
