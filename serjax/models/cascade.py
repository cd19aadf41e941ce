"""The cocktail-party paper's trained front-end (section 3): DNN-WPE, then mask-based MVDR."""

import dataclasses
import itertools
import math
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, Complex, Float, Int

from serjax import dsp
from serjax.core.config import Count, Section, split_list
from serjax.core.cue import Cue
from serjax.core.errors import InputError
from serjax.core.pictures import LIP_PIXELS, LIP_RATE, LIP_SHAPE
from serjax.dsp import features, levels
from serjax.dsp.bins import valid_frames
from serjax.dsp.features import Frames, Pairs, Spectra, squared_magnitude
from serjax.models.basics import valid_steps
from serjax.models.heads import Lengths, Total
from serjax.models.lips import FactorisedFusion, JoinedFusion, LipEncoder, LipSteps
from serjax.models.tcn import Stacks, Steps, Valid, scaled_normal

Audio = Float[Array, "batch channel sample"]
Points = Float[Array, "batch frequency time"]
Lips = tuple[Steps, Valid]  # the encoder's frames, and which of them show lips
Stage = Literal["wpe", "mvdr"]
Pair = tuple[pydantic.NonNegativeInt, pydantic.NonNegativeInt]

_RATE, _SIZE, _WPE_HOP, _MVDR_HOP = 16_000, 512, 128, 256
_BINS = _SIZE // 2 + 1
_PAPER_PAIRS = ((0, 14), (1, 13), (2, 12), (0, 6), (11, 3), (10, 4), (11, 7), (6, 9), (7, 8))

_WPE_LIP_BLOCKS = 5
_MASK_DEVIATION = 0.03  # at the start; at exactly zero an imaginary part has no gradient
_WPE_MASK_FLOOR = 1e-4  # WPE divides by the power, so one zero in a mask would rule its bin
_ANGLE_SLOPES = {"target": 0.5, "noise": -0.5}  # of each mask at the start
# A shortcut's starting weights on the angle feature, loudness and a constant, and its exponent.
_SHORTCUTS = {"target": (3.0, 2.0, -3.0, -0.3), "noise": (-3.0, -2.0, 3.0, -0.3)}


@dataclasses.dataclass(frozen=True)
class CascadeConfig(Section):
    """The defaults are the paper's sizes."""

    stages: Annotated[tuple[Stage, ...], pydantic.BeforeValidator(split_list)] = ("wpe", "mvdr")
    width: Count = 256
    hidden: Count = 512  # inside a block
    blocks: Count = 8  # in a stack
    wpe_stacks: Count = 4
    shared_stacks: Count = 1  # mvdr: before the target's and the noise's branches part
    branch_stacks: Count = 1  # mvdr: in each branch
    taps: Count = 2
    delay: Count = 2
    evidence: Count = 3  # frames for each WPE coefficient; a shorter clip gets fewer taps
    pairs: tuple[Pair, ...] | None = None  # microphones, counting from 0
    shortcut: bool = False  # not in the paper: see `Shortcut`
    direction: bool = True  # whether it is told where the talker is
    lips: bool = False
    lip_width: Count = 64  # of the lip encoder's first stage
    lip_pixels: Annotated[Count, pydantic.Field(le=LIP_PIXELS)] = LIP_PIXELS
    dtype: Literal["float32", "bfloat16"] = "float32"  # of the networks alone
    remat: bool = False

    def __post_init__(self) -> None:
        if not self.stages or len(set(self.stages)) < len(self.stages):
            raise ValueError("stages must name wpe, mvdr or both, each at most once")
        if not (self.direction or self.lips):
            raise ValueError("with no direction, only lips=true can say whom to listen to")
        if self.pairs is not None and (not self.pairs or any(i == j for i, j in self.pairs)):
            raise ValueError("pairs must list two different microphones each, as in [[0, 1]]")


def default_pairs(microphones: int) -> tuple[Pair, ...]:
    """Always nine, so that the parameters' shapes do not depend on the array. (0, 0) is padding."""
    count = len(_PAPER_PAIRS)
    if microphones == 15:
        return _PAPER_PAIRS
    pairs = sorted(itertools.combinations(range(microphones), 2), key=lambda p: p[1] - p[0])
    pairs += [(0, 0)] * (count - len(pairs))
    return tuple(pairs[round(i)] for i in np.linspace(0, len(pairs) - 1, count))


class Cascade(nn.Module):
    config: CascadeConfig

    @nn.compact
    def __call__(
        self, audio: Audio, lengths: Lengths, cue: Cue, total: Total | None = None
    ) -> Float[Array, "batch 1 sample"]:
        """The talker as the first microphone hears them, at 16 kHz. Training passes `total`."""
        _, channels, samples = audio.shape
        valid = valid_steps(lengths, samples)[:, None]
        present = valid_steps(jnp.asarray(cue.microphones), channels)[..., None]
        cue = cue._replace(positions=jnp.where(present, cue.positions, 0))
        audio = jnp.where(valid & present, audio, 0)
        peak = jnp.abs(jax.lax.stop_gradient(audio)).max(axis=(1, 2), keepdims=True)
        audio /= jnp.where(peak > 1e-30, peak, 1)
        if not self.config.direction:
            cue = cue._replace(azimuths=jnp.full_like(cue.azimuths, jnp.nan))
        lips = self._lips(cue, lengths, total) if self.config.lips else None
        for name in self.config.stages:
            stage = {"wpe": MaskedWpe, "mvdr": MaskedMvdr}[name]
            audio = stage(self.config, name=name)(audio, lengths, cue, lips, total)
        return jnp.where(valid, audio[:, :1] * peak, 0)

    @nn.nowrap
    def _lips(self, cue: Cue, lengths: Lengths, total: Total | None) -> Lips:
        """One encoder serves both stages. With no lips, their input is zero, as in the paper."""
        none = jnp.zeros((len(lengths), 1, *LIP_SHAPE), jnp.uint8)
        lips = none if isinstance(cue.lips, tuple) else jnp.asarray(cue.lips)
        inside = jnp.arange(lips.shape[1]) * (_RATE // LIP_RATE) < lengths[:, None]
        shown = inside & jnp.any(lips != 0, axis=(2, 3))
        encoder = LipEncoder(self.config.lip_width, self.config.lip_pixels, total, name="lips")
        return encoder(lips, shown), shown


class MaskedWpe(nn.Module):
    """Equations 1 to 3. One network gives each microphone its own mask."""

    config: CascadeConfig

    @nn.compact
    def __call__(
        self, audio: Audio, lengths: Lengths, cue: Cue, lips: Lips | None, total: Total | None
    ) -> Audio:
        config, (batch, channels, samples) = self.config, audio.shape
        spectrum, frames = _analyse(audio, lengths, _WPE_HOP)
        time = spectrum.shape[-1]
        live = jnp.any(audio != 0, axis=2)
        valid = valid_steps(frames[:, None] * live, time)

        x = jnp.moveaxis(features.log_power(spectrum, frames), 1, 3).reshape(-1, time, _BINS)
        x = nn.Dense(config.width, dtype=config.dtype, name="input")(x)
        counted, early = valid.reshape(-1, time), bool(lips)
        if lips:
            seen = LipSteps(config.width, _WPE_LIP_BLOCKS, _WPE_HOP, total, name="lip_steps")
            x = _stacks(config, 1, "first_stack")(x, counted, total)
            x = JoinedFusion(name="fusion")(x, seen(*lips, time).repeat(channels, axis=0))
        x = _stacks(config, config.wpe_stacks - early, "stacks")(x, counted, total)
        masks = MaskHead(config, name="mask")(x).reshape(batch, channels, _BINS, time)

        # The paper's code divides a mask by its complex sum over time, which can be near zero.
        gains = jnp.where(valid[:, :, None], squared_magnitude(masks), 0).swapaxes(1, 2)
        mean = gains.sum(axis=3, keepdims=True) / jnp.maximum(frames, 1)[:, None, None, None]
        gains = gains / (mean + 1e-6) + _WPE_MASK_FLOOR
        power = (gains * squared_magnitude(spectrum)).mean(axis=2)
        dry = dsp.wpe(
            spectrum, config.taps, config.delay, 1, frames, power, evidence=config.evidence
        )
        return dsp.istft(dry, samples, _WPE_HOP)


class MaskedMvdr(nn.Module):
    """Equations 4 and 5, from a target's and a noise's mask that all microphones share.

    The first weights carry the angle feature, in bands, along the residual path to both masks.
    So the untrained beam already faces the talker.
    """

    config: CascadeConfig

    @nn.compact
    def __call__(
        self, audio: Audio, lengths: Lengths, cue: Cue, lips: Lips | None, total: Total | None
    ) -> Audio:
        config = self.config
        spectrum, frames = _analyse(audio, lengths, _MVDR_HOP)
        batch, _, channels, time = spectrum.shape
        valid = valid_steps(frames, time)

        pairs = _pairs(config, jnp.asarray(cue.microphones), channels)
        positions, azimuths = jnp.asarray(cue.positions), jnp.asarray(cue.azimuths)
        angle = features.angle_feature(spectrum, pairs, positions, azimuths, _RATE, frames)
        # All the pairs together weigh as much as either other feature.
        phases = features.phase_differences(spectrum, pairs, frames) / math.sqrt(pairs.shape[1])
        inputs = [angle[:, :, None], features.log_power(spectrum[:, :, :1], frames), phases]
        x = jnp.concatenate(inputs, axis=2).swapaxes(1, 3).reshape(batch, time, -1)
        x = nn.Dense(config.width, dtype=config.dtype, kernel_init=_input_kernel, name="input")(x)
        x = _stacks(config, config.shared_stacks, "shared")(x, valid, total)
        if lips:
            seen = LipSteps(config.width, 1, _MVDR_HOP, total, name="lip_steps")(*lips, time)
            x = FactorisedFusion(name="fusion")(x, seen)

        masks = []
        for name, slope in _ANGLE_SLOPES.items():
            branch = _stacks(config, config.branch_stacks, name)(x, valid, total)
            mask = MaskHead(config, slope, name=f"{name}_mask")(branch)
            if config.shortcut:
                mask *= Shortcut(_SHORTCUTS[name], name=f"{name}_shortcut")(spectrum, angle, frames)
            masks.append(mask)
        beam = dsp.mvdr(spectrum, masks[0], masks[1], frames)
        return dsp.istft(beam[:, :, None], audio.shape[2], _MVDR_HOP)


class MaskHead(nn.Module):
    """An unbounded complex mask. It starts near 1, plus `slope` times the bands in its input."""

    config: CascadeConfig
    slope: float = 0.0

    @nn.compact
    def __call__(self, x: Steps) -> Complex[Array, "batch frequency time"]:
        small = scaled_normal(_MASK_DEVIATION)

        def sloped(key: Array, shape: Any, dtype: Any = jnp.float32) -> Array:
            return small(key, shape, dtype) + self.slope * _bands(shape[0]).T

        real, imaginary = (
            nn.Dense(_BINS, dtype=self.config.dtype, kernel_init=kernel, name=name)(x)
            for name, kernel in (("real", sloped), ("imaginary", small))
        )
        # The 1 stands outside the bias, where bfloat16 would round a small change away.
        mask = jax.lax.complex(1 + real.astype(jnp.float32), imaginary.astype(jnp.float32))
        return mask.swapaxes(1, 2)


class Shortcut(nn.Module):
    """A factor on a mask from each point's own direction and level, with four weights a bin.

    A narrow network cannot carry that detail for every bin, and is slow to learn what it can.
    """

    start: tuple[float, ...]

    @nn.compact
    def __call__(self, spectrum: Spectra, angle: Points, frames: Frames) -> Points:
        change = self.param("change", nn.initializers.zeros, (len(self.start), _BINS, 1))
        # Adam's steps have one size, so each weight learns as a share of where it starts.
        weights = jnp.asarray(self.start)[:, None, None] * (1 + change)
        by_angle, by_loudness, bias, exponent = weights
        power = levels.relative_power(spectrum, valid_frames(spectrum, frames))
        logits = by_angle * angle + by_loudness * (2 * levels.loudness(power) - 1) + bias
        return jnp.exp((jax.nn.log_sigmoid(logits) + exponent * jnp.log(power + 1e-3)) / 2)


def _analyse(audio: Audio, lengths: Lengths, hop: int) -> tuple[Spectra, Frames]:
    frames = jnp.where(lengths > 0, dsp.frame_count(lengths, _SIZE, hop), 0)
    return dsp.stft(audio, _SIZE, hop, lengths), frames


def _stacks(config: CascadeConfig, count: int, name: str) -> Stacks:
    return Stacks(count, config.blocks, config.hidden, config.dtype, config.remat, name=name)


def _pairs(config: CascadeConfig, microphones: Int[Array, " batch"], channels: int) -> Pairs:
    if config.pairs and (last := max(map(max, config.pairs))) >= channels:
        raise InputError(
            f"cascade.pairs names microphone {last}; they run from 0 to {channels - 1}"
        )
    by_count = [config.pairs or default_pairs(count) for count in range(channels + 1)]
    return jnp.asarray(by_count)[microphones]


def _bands(width: int) -> Float[np.ndarray, "frequency width"]:
    """Orthonormal sums of neighbouring bins in the first half of the columns, and then zeros."""
    band = np.arange(_BINS) * min(width // 2, _BINS) // _BINS
    member = band[:, None] == np.arange(width)
    return (member / np.sqrt(np.maximum(member.sum(axis=0), 1))).astype(np.float32)


def _input_kernel(key: Array, shape: Any, dtype: Any = jnp.float32) -> Array:
    """Bands of the angle feature, which is first, beside random mixes of all three features."""
    bands = _bands(shape[1])
    mixes = jax.random.normal(key, shape, dtype) / math.sqrt(3 * _BINS)
    return (mixes * ~bands.any(axis=0)).at[:_BINS].add(bands)
