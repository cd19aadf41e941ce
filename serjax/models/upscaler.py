"""Real-ESRGAN's two generators (Wang et al., 2021). Each makes a picture four times as large."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

Pictures = Float[Array, "batch height width channel"]  # RGB from 0 to 1

SCALE = 4
_SLOPE, _RESIDUAL_SHARE = 0.2, 0.2


def _convolution(features: int, name: str) -> nn.Conv:
    return nn.Conv(features, (3, 3), name=name)


def _enlarged(x: Pictures, factor: int) -> Pictures:
    return x.repeat(factor, axis=1).repeat(factor, axis=2)


class Compact(nn.Module):
    """SRVGGNetCompact. The defaults are general-x4v3's."""

    width: int = 64
    layers: int = 32

    @nn.compact
    def __call__(self, pictures: Pictures) -> Pictures:
        x, last = pictures, 2 * self.layers + 2
        for number in range(0, last, 2):
            x = _convolution(self.width, f"body_{number}")(x)
            slopes = self.param(f"slopes_{number + 1}", nn.initializers.zeros, (self.width,))
            x = jnp.where(x > 0, x, slopes * x)
        x = _convolution(3 * SCALE**2, f"body_{last}")(x)
        batch, height, width, _ = x.shape
        spread = x.reshape(batch, height, width, 3, SCALE, SCALE).transpose(0, 1, 4, 2, 5, 3)
        return spread.reshape(batch, height * SCALE, -1, 3) + _enlarged(pictures, SCALE)


class DenseUnit(nn.Module):
    growth: int

    @nn.compact
    def __call__(self, x: Pictures) -> Pictures:
        seen = x
        for number in range(1, 5):
            new = nn.leaky_relu(_convolution(self.growth, f"conv{number}")(seen), _SLOPE)
            seen = jnp.concatenate([seen, new], axis=-1)
        return x + _RESIDUAL_SHARE * _convolution(x.shape[-1], "conv5")(seen)


class Rrdb(nn.Module):
    """RRDBNet. The defaults are x4plus's."""

    width: int = 64
    blocks: int = 23
    growth: int = 32

    @nn.compact
    def __call__(self, pictures: Pictures) -> Pictures:
        x = first = _convolution(self.width, "conv_first")(pictures)
        for block in range(self.blocks):
            inner = x
            for unit in range(1, 4):
                inner = DenseUnit(self.growth, name=f"body_{block}_rdb{unit}")(inner)
            x += _RESIDUAL_SHARE * inner
        x = first + _convolution(self.width, "conv_body")(x)
        for name, factor in (("conv_up1", 2), ("conv_up2", 2), ("conv_hr", 1)):
            x = nn.leaky_relu(_convolution(self.width, name)(_enlarged(x, factor)), _SLOPE)
        return _convolution(3, "conv_last")(x)
