"""Cuts the silence before and after a clip's sound."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Waveforms = Float[Array, "batch sample"]
Samples = Int[Array, " batch"]

FRAME = 320
_SOUND_POWER = 10**-3.5  # 35 dB under the loudest frame
_MARGIN_FRAMES = 10  # keeps breaths and weak consonants


def sounding_span(waveform: Any, lengths: Any) -> tuple[Any, Any]:
    """Where each row's sound starts and how long it lasts, in NumPy or in JAX."""
    xp, count = waveform.__array_namespace__(), waveform.shape[1] // FRAME + 1
    padded = xp.pad(waveform, ((0, 0), (0, FRAME)))[:, : count * FRAME]
    whole = xp.arange(count) < lengths[:, None] // FRAME
    power = xp.where(whole, padded.reshape(-1, count, FRAME).var(axis=2), 0)
    sounds = whole & (power >= _SOUND_POWER * power.max(axis=1, keepdims=True))
    starts = xp.maximum(sounds.argmax(axis=1) - _MARGIN_FRAMES, 0) * FRAME
    stops = (count - sounds[:, ::-1].argmax(axis=1) + _MARGIN_FRAMES) * FRAME
    return starts, xp.minimum(stops, lengths) - starts


def trim(waveform: Waveforms, lengths: Samples) -> tuple[Waveforms, Samples]:
    starts, lengths = sounding_span(waveform, lengths)
    places = starts[:, None] + jnp.arange(waveform.shape[1])
    return jnp.take_along_axis(waveform, places, axis=1, mode="fill", fill_value=0), lengths
