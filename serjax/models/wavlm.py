"""WavLM (Chen et al., 2022): HuBERT with a relative position bias, which each block gates."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from serjax.core.config import Count
from serjax.models.basics import Table
from serjax.models.hubert import FlaxHubert, HubertConfig
from serjax.models.transformer import PositionBias


@dataclasses.dataclass(frozen=True)
class WavLmConfig(HubertConfig):
    buckets: Count = 320
    farthest: Count = 800  # frames, from which on all share a bucket

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.buckets // 4 < self.farthest:
            raise ValueError(f"{self.buckets} buckets cannot span {self.farthest} frames")


class FlaxWavLm(FlaxHubert):
    config: WavLmConfig

    def setup(self) -> None:
        super().setup()
        self.bucket_bias = Table((self.config.buckets, self.config.block.heads))

    def position_bias(self, frames: int) -> PositionBias:
        reach, steps = self.config.farthest, jnp.arange(frames)
        by_offset = self.bucket_bias()[_buckets(np.arange(-reach, reach + 1), self.config)].T
        return by_offset[:, jnp.clip(steps - steps[:, None], -reach, reach) + reach]


def _buckets(
    offsets: Int[np.ndarray, " offset"], config: WavLmConfig
) -> Int[np.ndarray, " offset"]:
    """Half are for later frames. Near frames have one each, and far ones share by the logarithm."""
    half, distance = config.buckets // 2, np.abs(offsets)
    exact = half // 2
    share = np.log(np.maximum(distance, exact) / exact) / np.log(config.farthest / exact)
    shared = np.minimum(exact + (share * (half - exact) + 1e-9).astype(int), half - 1)
    return np.where(distance < exact, distance, shared) + half * (offsets > 0)
