"""Telling silence from faint speech."""

import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE

_FRAME = 512
_FAINT_POWER = 1e-5  # 50 dB under full scale
_RAISED_RATIO = 4  # over the quietest fifth of the frames
_PERIODS = slice(SAMPLE_RATE // 400, SAMPLE_RATE // 70)  # of a voice's pitch
_VOICED_CORRELATION = 0.5
_FEWEST_VOICED_FRAMES = 3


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
