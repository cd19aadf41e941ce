"""Cuts the silence before and after a clip's sound."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from serjax.models.basics import valid_steps

Waveforms = Float[Array, "batch sample"]
Samples = Int[Array, " batch"]

_FRAME = 320
_SOUND_POWER = 10**-3.5  # 35 dB under the loudest frame
_MARGIN_FRAMES = 10  # keeps breaths and weak consonants


def sounding_span(waveform: Waveforms, lengths: Samples) -> tuple[Samples, Samples]:
    """Where each clip's sound starts, and how long it lasts."""
    count = waveform.shape[1] // _FRAME + 1
    padded = jnp.pad(waveform, ((0, 0), (0, _FRAME)))[:, : count * _FRAME]
    whole = valid_steps(lengths // _FRAME, count)
    power = jnp.where(whole, padded.reshape(-1, count, _FRAME).var(axis=2), 0)
    sounds = whole & (power >= _SOUND_POWER * power.max(axis=1, keepdims=True))
    starts = jnp.maximum(sounds.argmax(axis=1) - _MARGIN_FRAMES, 0) * _FRAME
    stops = (count - sounds[:, ::-1].argmax(axis=1) + _MARGIN_FRAMES) * _FRAME
    return starts, jnp.minimum(stops, lengths) - starts


def trim(waveform: Waveforms, lengths: Samples) -> tuple[Waveforms, Samples]:
    starts, lengths = sounding_span(waveform, lengths)
    places = starts[:, None] + jnp.arange(waveform.shape[1])
    return jnp.take_along_axis(waveform, places, axis=1, mode="fill", fill_value=0), lengths
