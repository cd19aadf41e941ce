"""Telling silence and steady noise from faint speech."""

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE

_FRAME = 512
_FAINT_POWER = 1e-5  # 50 dB under full scale
_RAISED_RATIO = 4  # over the quietest fifth of the frames
_PERIODS = slice(SAMPLE_RATE // 400, SAMPLE_RATE // 70)  # of a voice's pitch
_VOICED_CORRELATION = 0.5
_FEWEST_VOICED_FRAMES = 3
_BAND_EDGES = (5, 22, 44, 80, 130)  # in bins: 150 Hz to 4 kHz, in bands too wide to waver by chance
_SYLLABLE_FRAMES = 4
_LEAST_RISE = 3.0  # in power: 4.8 dB


def is_silent(audio: Float[np.ndarray, " samples"]) -> bool:
    """Whether 16 kHz audio is faint and has no voice: no frames that stand out and have a pitch."""
    size = min(_FRAME, len(audio))
    frames = audio[: len(audio) // size * size].reshape(-1, size).astype(np.float64)
    power = frames.var(axis=1)
    if power.max() > _FAINT_POWER:
        return False
    if len(frames) < _FEWEST_VOICED_FRAMES or not power.any():
        return True
    raised = frames[power > _RAISED_RATIO * np.quantile(power[power > 0], 0.2)]
    # Differences, since rumble correlates with itself at any short lag.
    spectra = np.fft.rfft(np.diff(raised), 2 * size)
    correlation = np.fft.irfft(np.abs(spectra) ** 2)
    voiced = correlation[:, _PERIODS].max(axis=1) > _VOICED_CORRELATION * correlation[:, 0]
    return bool(voiced.sum() < _FEWEST_VOICED_FRAMES)


def is_steady(audio: Float[np.ndarray, "channels samples"]) -> bool:
    """Whether no band of any channel rises above its floor, as it would in a syllable."""
    count = audio.shape[1] // _FRAME
    if count < 4 * _SYLLABLE_FRAMES:
        return False
    frames = audio[:, : count * _FRAME].reshape(len(audio), count, _FRAME).astype(np.float64)
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME))) ** 2
    # Beside a pure tone, the other bins hold only rounding errors, which waver.
    power += 1e-7 * power.mean() + 1e-30
    # Whitened, or a rumble's band would hang on one bin, and waver as that does.
    bands = np.add.reduceat(power / power.mean(axis=1, keepdims=True), _BAND_EDGES, axis=2)[
        ..., :-1
    ]
    levels = np.lib.stride_tricks.sliding_window_view(bands, _SYLLABLE_FRAMES, axis=1).mean(axis=-1)
    return bool((levels.max(axis=1) <= _LEAST_RISE * np.quantile(levels, 0.1, axis=1)).all())
