"""Heads on faces: from a ViT's tokens for each frame to one score a label.

A frame with no face is all zeros at every stage, and so is padding. `per_frame` and `summarise`
have no parameters, so a frozen ViT's caches hold their results.
"""

import dataclasses
import math
from typing import Annotated, Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, Bool, Float, Shaped

from serjax.core.config import Count, Probability, Section
from serjax.core.errors import InputError
from serjax.models.basics import layer_norm
from serjax.models.fusion import Opinion
from serjax.models.heads import Total, bilstm_opinion, probe_opinion
from serjax.models.noise import Rows
from serjax.models.vit import VitOutput

Frames = Shaped[Array, "batch frame ..."]


@dataclasses.dataclass(frozen=True)
class VideoConfig(Section):
    """The `video` section of a config."""

    encoder: str | None = None
    layers: Count | None = None  # the lowest; None is all
    pixels: Count | None = None  # None is the checkpoint's
    freeze: bool = True
    head: Literal["linear", "bilstm"] = "linear"
    dropout: Probability = 0.0
    first_layer: Annotated[int, pydantic.Field(ge=0)] = 0  # linear
    grid: Annotated[Count, pydantic.Field(le=16)] = 3  # linear
    units: Count = 60  # bilstm, in each direction


def shown(frames: Frames) -> Bool[Array, "batch frame"]:
    return jnp.any(frames != 0, axis=range(2, frames.ndim))


class LinearFaceHead(nn.Module):
    """A linear probe on each region's mean, deviation and change over the clip, in each layer.

    A person's look is in the mean alone, so the other two carry over to new faces.
    """

    config: VideoConfig
    labels: int

    @nn.nowrap
    def per_frame(self, seen: VitOutput) -> Float[Array, "frame layer region width"]:
        first = self.config.first_layer
        if not (states := seen.hidden_states[first:]):
            last = len(seen.hidden_states) - 1
            raise InputError(f"video.first_layer={first}: the encoder's last layer is {last}")
        regions = _regions(math.isqrt(states[0].shape[1] - 1), self.config.grid)
        return jnp.stack([regions @ layer_norm(x[:, 1:].astype(jnp.float32)) for x in states], 1)

    @nn.nowrap
    def summarise(self, frames: Frames) -> Float[Array, "batch 1 moment layer region width"]:
        found = shown(frames)[..., None, None, None]

        def average(values: Array, counted: Array) -> Array:
            total = jnp.sum(values, axis=1, where=counted, keepdims=True)
            return total / jnp.maximum(counted.sum(axis=1, keepdims=True), 1)

        mean = average(frames, found)
        deviation = jnp.sqrt(average(jnp.square(frames - mean), found) + 1e-8)
        change = average(jnp.abs(jnp.diff(frames, axis=1)), found[:, 1:] & found[:, :-1])
        return jnp.stack([mean, deviation * found.any(axis=1, keepdims=True), change], axis=2)

    @nn.compact
    def __call__(self, summary: Frames, rows: Rows, total: Total | None) -> Opinion:
        batch, _, moments, _, _, width = summary.shape
        values, found = summary.reshape(batch, moments, -1, width), shown(summary)[:, 0]
        return probe_opinion(values, found, self.labels, self.config.dropout, rows, total)


class BiLstmFaceHead(nn.Module):
    """The cocktail-party paper's (section 4.2): a BiLSTM on the last layer's class token."""

    config: VideoConfig
    labels: int

    @nn.nowrap
    def per_frame(self, seen: VitOutput) -> Float[Array, "frame width"]:
        return layer_norm(seen.last_hidden_state[:, 0].astype(jnp.float32))

    @nn.nowrap
    def summarise(self, frames: Frames) -> Frames:
        return frames

    @nn.compact
    def __call__(self, frames: Frames, rows: Rows, total: Total | None) -> Opinion:
        config = self.config
        return bilstm_opinion(
            frames, shown(frames), config.units, self.labels, config.dropout, rows
        )


def _regions(side: int, grid: int) -> Float[np.ndarray, "region patch"]:
    """The means over a grid's cells, each joined with its mirror image."""
    cells = np.eye(grid).repeat(side, axis=1).reshape(grid, side, grid).sum(axis=2) / side
    columns = ((cells + cells[::-1]) / 2)[: -(-grid // 2)]
    return np.kron(cells, columns).astype(np.float32)


FaceHead = LinearFaceHead | BiLstmFaceHead
FACE_HEADS = {"linear": LinearFaceHead, "bilstm": BiLstmFaceHead}
