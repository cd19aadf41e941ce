"""CMGAN's generator against the same arithmetic in PyTorch, from a file in the published layout."""

import jax
import numpy as np
import pytest

from serjax import enhance
from serjax.systems.enhancers import load_published_cmgan
from tests.cmgan import random_generator
from tests.rooms import voice

pytestmark = pytest.mark.peers


class Reference:
    """Channels come second, as PyTorch has them. Nothing is padded or masked."""

    def __init__(self, weights):
        import torch

        self.weights, self.torch, self.f = weights, torch, torch.nn.functional

    def of(self, name):
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")

    def activate(self, x, norm, prelu):
        return self.f.prelu(self.f.instance_norm(x, None, None, *self.of(norm)), self.of(prelu)[0])

    def dense(self, x, name):
        for n in range(1, 5):
            reach = 2 ** (n - 1)
            padded = self.f.pad(x, (1, 1, reach, 0))
            new = self.f.conv2d(padded, *self.of(f"{name}.conv{n}"), dilation=(reach, 1))
            new = self.activate(new, f"{name}.norm{n}", f"{name}.prelu{n}")
            x = self.torch.cat([new, x], 1)
        return new

    def norm(self, x, name):
        return self.f.layer_norm(x, x.shape[-1:], *self.of(name))

    def feed(self, x, name):
        hidden = self.f.linear(self.norm(x, f"{name}.fn.norm"), *self.of(f"{name}.fn.fn.net.0"))
        return self.f.linear(self.f.silu(hidden), *self.of(f"{name}.fn.fn.net.3")) / 2

    def attend(self, x, name):
        x, steps = self.norm(x, f"{name}.norm"), self.torch.arange(x.shape[1])
        both = self.f.linear(x, *self.of(f"{name}.fn.to_kv"))
        parts = self.f.linear(x, *self.of(f"{name}.fn.to_q")), *both.chunk(2, -1)
        query, key, value = (y.unflatten(2, (4, 16)).transpose(1, 2) for y in parts)
        table = self.of(f"{name}.fn.rel_pos_emb")[0][
            (steps[:, None] - steps).clamp(-512, 512) + 512
        ]
        bias = self.torch.einsum("bhid,ijd->bhij", query, table) / 4
        mixed = self.f.scaled_dot_product_attention(query, key, value, bias)
        return self.f.linear(mixed.transpose(1, 2).flatten(2), *self.of(f"{name}.fn.to_out"))

    def convolve(self, x, name):
        x = self.f.glu(self.f.conv1d(self.norm(x, f"{name}.0").mT, *self.of(f"{name}.2")), 1)
        x = self.f.conv1d(x, *self.of(f"{name}.4.conv"), padding=15, groups=x.shape[1])
        moments = (self.weights[f"{name}.5.running_{y}"] for y in ("mean", "var"))
        x = self.f.silu(self.f.batch_norm(x, *moments, *self.of(f"{name}.5")))
        return self.f.conv1d(x, *self.of(f"{name}.7")).mT

    def conformer(self, x, name):
        x = x + self.feed(x, f"{name}.ff1")
        x = x + self.attend(x, f"{name}.attn")
        x = x + self.convolve(x, f"{name}.conv.net")
        return self.norm(x + self.feed(x, f"{name}.ff2"), f"{name}.post_norm")

    def widen(self, x, name):
        x = self.dense(x, f"{name}.dense_block")
        x = self.f.conv2d(x, *self.of(f"{name}.sub_pixel.conv"), padding=(0, 1))
        return x.unflatten(1, (2, -1)).permute(0, 2, 3, 4, 1).flatten(3)

    def __call__(self, audio):
        torch, f, e, m, c = self.torch, self.f, "dense_encoder", "mask_decoder", "complex_decoder"
        gain, window = audio.square().mean().rsqrt(), torch.hamming_window(400).to(audio.dtype)
        spectrum = torch.stft(audio * gain, 400, 100, window=window, return_complex=True).T
        noisy = torch.polar(spectrum.abs() ** 0.3, spectrum.angle())
        x = f.conv2d(
            torch.stack([noisy.abs(), noisy.real, noisy.imag])[None], *self.of(f"{e}.conv_1.0")
        )
        x = self.dense(self.activate(x, f"{e}.conv_1.1", f"{e}.conv_1.2"), f"{e}.dilated_dense")
        x = f.conv2d(x, *self.of(f"{e}.conv_2.0"), stride=(1, 2), padding=(0, 1))
        x = self.activate(x, f"{e}.conv_2.1", f"{e}.conv_2.2")[0].permute(1, 2, 0)
        for n in range(1, 5):
            x = x + self.conformer(x.transpose(0, 1), f"TSCB_{n}.time_conformer").transpose(0, 1)
            x = x + self.conformer(x, f"TSCB_{n}.freq_conformer")
        x = x.permute(2, 0, 1)[None]
        mask = self.activate(
            f.conv2d(self.widen(x, m), *self.of(f"{m}.conv_1")), f"{m}.norm", f"{m}.prelu"
        )
        mask = f.prelu(
            f.conv2d(mask, *self.of(f"{m}.final_conv"))[0, 0], self.of(f"{m}.prelu_out")[0]
        )
        rest = f.conv2d(
            self.activate(self.widen(x, c), f"{c}.norm", f"{c}.prelu"), *self.of(f"{c}.conv")
        )
        clean = mask * noisy + torch.complex(*rest[0])
        spectrum = torch.polar(clean.abs() ** (1 / 0.3), clean.angle()).T
        return torch.istft(spectrum, 400, 100, window=window, length=len(audio)) / gain


def test_the_generator_agrees_at_its_published_size(tmp_path):
    import torch

    weights = {name: torch.tensor(x) for name, x in random_generator(64, 4, 4).items()}
    torch.save(weights, tmp_path / "ckpt")
    audio = voice(0, 0.4) + np.float32(np.random.default_rng(0).normal(0, 0.02, 6400))
    theirs = Reference({k: v.double() for k, v in weights.items()})(torch.tensor(audio).double())
    ours = enhance(audio, 16_000, model=tmp_path / "ckpt")
    assert np.linalg.norm(ours - theirs.numpy()) < 1e-4 * np.linalg.norm(theirs.numpy())
    params = load_published_cmgan(tmp_path / "ckpt").variables["params"]
    assert round(sum(x.size for x in jax.tree.leaves(params)), -4) == 1_830_000
