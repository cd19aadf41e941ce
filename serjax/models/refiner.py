"""An enhancer for any array: one network, with linear filters between its stages.

    WPE -> network -> MVDR -> network -> Wiener filter -> ... -> network -> the talker

Only the filters see the channels. The network sees what they put out, so its weights do not depend
on the number, order or places of the microphones. Each filter is fitted to the estimate before it,
and gives the next stage a cleaner view.
"""

import dataclasses
import functools
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from serjax import dsp
from serjax.core.audio import SAMPLE_RATE
from serjax.core.config import Count, Section
from serjax.core.cue import Cue
from serjax.dsp.adaptive import Beam, lag_count
from serjax.dsp.levels import Points, Spectrum
from serjax.dsp.survey import survey
from serjax.models.bands import BandStage, Frames
from serjax.models.memory import remembering, running_mean, running_sum

BINS = 256  # up to 8 kHz
_TOP_BINS = slice(160, BINS)  # whose gain any higher bins take
_POWER_FLOOR = 1e-4  # of the bin's mean, in a filter's weights
_WIDEST_LOG = 6.0  # the bound on a log weight or a log loading
_LOG_LOADING = -5.0


@dataclasses.dataclass(frozen=True)
class RefinerConfig(Section):
    """The `refiner` section of a config."""

    width: Count = 96
    hidden: Count = 160
    blocks: Count = 3  # in each stage
    filters: Count = 2  # Wiener filters, after the MVDR
    wpe_coefficients: Count = 48
    wiener_coefficients: Count = 60
    dtype: Literal["float32", "bfloat16"] = "float32"


class _Scene(NamedTuple):
    """What every stage needs of the mixture, whose mean magnitude has been scaled to one."""

    spectrum: Spectrum
    power: Points
    weights: Points  # one over the power, on the frames that the filters learn from
    valid: Frames
    counted: Frames
    frames: Float[Array, " batch"]
    features: list[Array]


class Refiner(nn.Module):
    config: RefinerConfig
    rate: int = SAMPLE_RATE

    @nn.compact
    def __call__(
        self,
        audio: Float[Array, "batch channel sample"],
        lengths: Int[Array, " batch"],
        cue: Cue,
        total: Any = None,
        fresh: Bool[Array, " frame"] | bool = True,
    ) -> Float[Array, "batch estimate sample"]:
        """The talker. In training, which `total` marks, each filter's output comes first.

        A live stream calls it on overlapping windows, and names the frames that are `fresh`.
        """
        cue = cue._replace(microphones=jnp.maximum(cue.microphones, 1))  # a padding row has none
        size = dsp.frame_size(self.rate)
        whole = dsp.stft(audio, size, size // 2, lengths)
        short = max(0, BINS - whole.shape[1])
        spectrum = jnp.pad(whole[:, :BINS], ((0, 0), (0, short), (0, 0), (0, 0)))
        scene, level = self._take_in(spectrum, cue, fresh)
        estimates = self._estimate(scene, cue, self.rate / size)
        kept = jnp.stack(estimates[-1:] if total is None else estimates, axis=2) * level[..., None]
        kept = jnp.where(scene.valid[:, None, None], kept, 0)
        return dsp.istft(_widened(kept, whole[:, :, :1]), audio.shape[-1], size // 2)

    def _take_in(self, spectrum: Spectrum, cue: Cue, fresh: Array | bool) -> tuple[_Scene, Array]:
        microphones = jnp.asarray(cue.microphones)
        power = _power(spectrum).sum(axis=2) / microphones[:, None, None]
        magnitude = jnp.sqrt(power).mean(axis=1)
        valid = magnitude > 0
        counted = valid & fresh
        level = running_mean(self, "level", magnitude, counted)[..., None]
        level = jnp.where(level > 1e-15, level, 1)
        # Remembered before scaling, since the level of a stream drifts.
        typical = running_mean(self, "power", power, counted[:, None]) / level**2 + 1e-8
        power /= level**2
        frames = running_sum(self, "frames", counted.sum(axis=1, dtype=jnp.float32))
        rows = microphones * lag_count(self.config.wiener_coefficients, microphones)
        overall = [jnp.log(microphones) - 2, jnp.minimum(2 * rows / (frames + 1), 2)]
        features = [
            _log_ratio(power, typical),
            jnp.log(typical + 1e-5) / 4,
            *(value[:, None, None] for value in overall),
            jnp.isfinite(cue.azimuths)[:, None],
        ]
        weights = counted[:, None] / (power + _POWER_FLOOR * typical)
        scene = _Scene(
            spectrum / level[..., None], power, weights, valid, counted, frames, features
        )
        return scene, level

    def _estimate(self, scene: _Scene, cue: Cue, hertz_per_bin: float) -> list[Beam]:
        config, count, first = self.config, cue.microphones, scene.spectrum[:, :, 0]

        def run(name: str, function: Any, *inputs: Any) -> Any:
            return remembering(self, name, first.shape[:2], functools.partial(function, *inputs))

        def think(number: int, state: Any, features: list[Array], outputs: int) -> Any:
            sizes = config.width, config.hidden, config.blocks, outputs, config.dtype
            stacked = jax.lax.stop_gradient(_stack([*scene.features, *features]))
            stage = BandStage(*sizes, name=f"stage_{number}")
            return stage(state, stacked, scene.valid, scene.counted)

        inputs = scene.spectrum, scene.weights, scene.frames, config.wpe_coefficients, count
        dry = run("wpe", dsp.online_wpe, *inputs)
        counted = jnp.broadcast_to(scene.counted[:, None], first.shape).astype(jnp.float32)
        places, steered = run("survey", survey, dry, counted, cue, hertz_per_bin)
        dry_share = _log_ratio(
            _power(dry).mean(axis=2) * dry.shape[2], scene.power * count[:, None, None]
        )
        features = [places, dry_share, *_compare(dry[:, :, 0], [first, steered], scene.power)]
        state, logits = think(0, None, features, 2)
        beams = [run("mvdr", dsp.online_mvdr, dry, *(scene.weights * _bounded_exp(logits)))]

        estimate = dry[:, :, 0]
        for number in range(1, config.filters + 2):
            others = [first, estimate, steered]
            state, values = think(number, state, _compare(beams[-1], others, scene.power), 8)
            estimate = jax.lax.complex(1 + values[0], values[1]) * beams[-1]
            estimate += sum(gain * other for gain, other in zip(values[2:5], others, strict=True))
            if number <= config.filters:
                weights = scene.weights * _bounded_exp(values[5])
                loading = self._loading(f"loading_{number}", values[6:], scene, count)
                inputs = estimate, weights, loading, config.wiener_coefficients, count
                beams.append(run(f"wiener_{number}", dsp.online_wiener, scene.spectrum, *inputs))
        return [*beams, estimate]

    def _loading(self, name: str, logits: Array, scene: _Scene, count: Any) -> Array:
        """It falls as frames add up, as a prior's weight does."""
        mean = running_mean(self, name, logits, scene.counted[None, :, None])[..., 0]
        rows = count * lag_count(self.config.wiener_coefficients, count)
        share = np.exp(_LOG_LOADING) * rows / (scene.frames + 1)
        return jnp.moveaxis(_bounded_exp(mean) * share[:, None], 0, -1)


def _compare(beam: Beam, others: list[Beam], power: Points) -> list[Array]:
    """Each signal's level against the mixture's, and its phase against the beam's."""
    # A steady tone at a bin's centre turns by half a cycle more in each higher bin.
    before = jnp.pad(beam, ((0, 0), (0, 0), (1, 0)))[..., :-1] * (-1) ** np.arange(BINS)[:, None]
    features = [_log_ratio(_power(signal), power) for signal in (beam, *others)]
    for other in (*others, before):
        product = other * beam.conj()
        turn = product * jax.lax.rsqrt(_power(product) + 1e-20)
        features += [turn.real, turn.imag]
    return features


def _stack(features: list[Array]) -> Float[Array, "batch frequency feature time"]:
    batch, bins, frames = features[0].shape
    layers = [x if x.ndim == 4 else x[:, :, None] for x in features]
    spread = [jnp.broadcast_to(x, (batch, bins, x.shape[2], frames)) for x in layers]
    return jnp.concatenate(spread, axis=2, dtype=jnp.float32)


def _widened(estimates: Spectrum, reference: Spectrum) -> Spectrum:
    """All of the reference's bins. Those above the network's follow the gain of its top ones."""
    if reference.shape[1] <= BINS:
        return estimates[:, : reference.shape[1]]
    after, before = (_power(x[:, _TOP_BINS]).sum(1, keepdims=True) for x in (estimates, reference))
    gain = jax.lax.stop_gradient(jnp.sqrt(jnp.minimum(after / (before + 1e-30), 1)))
    return jnp.concatenate([estimates, gain * reference[:, BINS:]], axis=1)


def _power(x: Array) -> Array:
    return x.real**2 + x.imag**2


def _log_ratio(power: Array, reference: Array) -> Array:
    return jnp.log(power / (reference + 1e-12) + 1e-4) / 3


def _bounded_exp(logits: Array) -> Array:
    return jnp.exp(_WIDEST_LOG * jnp.tanh(logits / 2))
