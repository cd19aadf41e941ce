"""Gives a very clean recording the pauses and noise floor that a model knows from training.

In CREMA-D only shouting stands far above the floor, so its models hear studio speech as angry.
"""

import numpy as np

from serjax.core.audio import SAMPLE_RATE
from serjax.core.pieces import PIECE_SAMPLES, Audio
from serjax.models.trimming import FRAME, sounding_span

# In decibels under the loudest frame.
_TONE = 30  # about CREMA-D's usual floor
_ONSET, _FULL = 42, 50  # a floor that few of its clips reach, and one that hardly any does
_PAUSE = 0.4 * SAMPLE_RATE  # at each end, beyond the margin that trimming leaves
_CORNER_HERTZ = 130


def with_room_tone(sound: Audio) -> Audio:
    power = sound[: len(sound) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1, dtype=np.float64)
    if not power.any():
        return sound
    depth = -10 * np.log10(np.quantile(power, 0.05) / power.max() + 1e-12)
    if not (strength := np.interp(depth, (_ONSET, _FULL), (0, 1))):
        return sound
    [start], [length] = sounding_span(sound[None], np.array([len(sound)]))
    pause = min(round(strength * _PAUSE), (PIECE_SAMPLES - length) // 2)
    spaced = np.pad(sound[start : start + length], pause)
    return spaced + np.float32(strength * (power.max() * 0.1 ** (_TONE / 10)) ** 0.5) * _tone(
        len(spaced)
    )


def _tone(samples: int) -> Audio:
    """Always the same noise, of unit power, which falls by 6 dB an octave."""
    size = 1 << samples.bit_length()
    slope = np.hypot(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), _CORNER_HERTZ)
    noise = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).standard_normal(size)) / slope)
    return (noise[:samples] / noise.std()).astype(np.float32)
