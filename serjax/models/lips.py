"""The lip cue of the paper's front-end (Li et al., 2023): its encoder and its fusion."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from serjax.core.audio import SAMPLE_RATE
from serjax.core.pictures import LIP_RATE
from serjax.models.heads import Total
from serjax.models.tcn import Depthwise, MaskedBatchNorm, Steps, Valid, scaled_normal

Maps = Float[Array, "frame height width channel"]

_FRAMES_SEEN = 5  # by the first convolution
_STAGES, _BLOCKS = 4, 2  # ResNet-18's
_FACTORS = 10


class LipEncoder(nn.Module):
    """A 3D convolution, then ResNet-18 on each frame. A frame with no lips gives zeros."""

    width: int
    pixels: int
    total: Total | None

    @nn.compact
    def __call__(self, lips: UInt8[Array, "batch frame height width"], shown: Valid) -> Steps:
        batch, frames = shown.shape
        x = jax.image.resize(lips / 128 - 1, (batch, frames, self.pixels, self.pixels), "linear")
        reach = _FRAMES_SEEN // 2
        x = jnp.pad(x * shown[..., None, None], ((0, 0), (reach, reach), (0, 0), (0, 0)))
        # With one input channel, neighbouring frames as channels make a 3D convolution a 2D one.
        x = jnp.stack([x[:, tap : tap + frames] for tap in range(_FRAMES_SEEN)], axis=-1)

        def layer(x: Maps, width: int, size: int, stride: int, name: str) -> Maps:
            x = nn.Conv(width, (size, size), stride, size // 2, use_bias=False, name=name)(x)
            flat = x.reshape(batch * frames, -1, width)
            counted = jnp.broadcast_to(shown.reshape(-1, 1), flat.shape[:2])
            return MaskedBatchNorm(self.total, name=f"{name}_norm")(flat, counted).reshape(x.shape)

        x = nn.relu(layer(x.reshape(-1, *x.shape[2:]), self.width, 7, 2, "front"))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for number in range(_STAGES * _BLOCKS):
            width, name = self.width << number // _BLOCKS, f"block_{number}"
            stride = 1 + (width != x.shape[-1])
            inner = nn.relu(layer(x, width, 3, stride, f"{name}_first"))
            skip = layer(x, width, 1, stride, f"{name}_skip") if stride > 1 else x
            x = nn.relu(skip + layer(inner, width, 3, 1, f"{name}_second"))
        return x.mean(axis=(1, 2)).reshape(batch, frames, -1)


class LipSteps(nn.Module):
    """The encoder's frames after residual blocks, repeated for each frame of a spectrum."""

    width: int
    blocks: int
    hop: int
    total: Total | None

    @nn.compact
    def __call__(self, embedded: Steps, shown: Bool[Array, "batch frame"], time: int) -> Steps:
        x = nn.Dense(self.width, name="input")(embedded)
        for number in range(self.blocks):
            y = MaskedBatchNorm(self.total)(nn.PReLU(negative_slope_init=0.25)(x), shown)
            x += nn.Dense(self.width, name=f"project_{number}")(Depthwise(1)(y))
        x = jnp.pad(jnp.where(shown[..., None], x, 0), ((0, 0), (0, 1), (0, 0)))
        nearest = np.rint(np.arange(time) * self.hop * LIP_RATE / SAMPLE_RATE).astype(int)
        return x[:, np.minimum(nearest, shown.shape[1])]


class FactorisedFusion(nn.Module):
    """The lips weigh ten projections of the sound. It adds to the sound, to keep its first beam."""

    @nn.compact
    def __call__(self, sound: Steps, lips: Steps) -> Steps:
        projections = nn.Dense(_FACTORS * sound.shape[-1], use_bias=False, name="sound")(sound)
        factors = nn.relu(projections).reshape(*sound.shape[:2], _FACTORS, -1)
        weights = nn.softmax(nn.Dense(_FACTORS, name="lips")(lips))
        return sound + (weights[..., None] * factors).sum(axis=2)


class JoinedFusion(nn.Module):
    """A linear layer on both side by side, which starts close to the sound alone."""

    @nn.compact
    def __call__(self, sound: Steps, lips: Steps) -> Steps:
        both = jnp.concatenate([sound, lips], axis=-1)
        return sound + nn.Dense(sound.shape[-1], kernel_init=scaled_normal(0.1), name="both")(both)
