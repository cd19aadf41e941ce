"""The training-free stages for a live stream: online WPE and online MVDR, with no weights."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from serjax import dsp
from serjax.core.cue import Cue
from serjax.dsp.levels import COMPRESSION, Points, Spectrum
from serjax.models.memory import remembering, running_mean, running_sum

_WPE_COEFFICIENTS = 48
_POWER_FLOOR = 1e-4  # of the bin's mean


class OnlineStages(nn.Module):
    """It is called as `Refiner` is."""

    stages: tuple[str, ...]
    rate: int

    @nn.compact
    def __call__(
        self,
        audio: Float[Array, "batch channel sample"],
        lengths: Int[Array, " batch"],
        cue: Cue,
        fresh: Bool[Array, " frame"] | bool = True,
    ) -> Float[Array, "batch 1 sample"]:
        size = dsp.frame_size(self.rate)
        spectrum = dsp.stft(audio, size, size // 2, lengths)
        audible = (spectrum != 0).any(axis=(1, 2))
        counted = audible & fresh
        frames = running_sum(self, "frames", counted.sum(axis=1, dtype=jnp.float32))
        for number, stage in enumerate(self.stages):
            power = (spectrum.real**2 + spectrum.imag**2).sum(axis=2)
            typical = running_mean(self, f"power_{number}", power, counted[:, None]) + 1e-20
            level = power / typical + _POWER_FLOOR
            if stage == "wpe":
                weights = counted[:, None] / (level * typical)
                inputs: Any = weights, frames, _WPE_COEFFICIENTS, cue.microphones
                function: Any = functools.partial(dsp.online_wpe, spectrum, *inputs)
            else:
                talker, weights = self._talker(spectrum, cue), counted[:, None] * level**COMPRESSION
                inputs = talker * weights, (1 - talker) * weights
                function = functools.partial(dsp.online_mvdr, spectrum, *inputs)
            output: Array = remembering(self, f"sums_{number}", power.shape[:2], function)
            spectrum = output.reshape(*power.shape[:2], -1, power.shape[2])
        return dsp.istft(spectrum[:, :, :1] * audible[:, None, None], audio.shape[-1], size // 2)

    def _talker(self, spectrum: Spectrum, cue: Cue) -> Points:
        azimuths = jnp.asarray(cue.azimuths[:, -1])
        around = jax.vmap(dsp.bearings)(jnp.asarray(cue.positions), jnp.nan_to_num(azimuths))
        toward = dsp.talker_mask(spectrum, around, self.rate)
        return jnp.where(jnp.isnan(azimuths)[:, None, None], dsp.speech_mask(spectrum), toward)
