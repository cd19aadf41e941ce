"""Differentiable distances between an estimate and its target. Padding must be zeros in both."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from serjax import dsp
from serjax.core.audio import SAMPLE_RATE

Estimates = Float[Array, "batch estimate sample"]
Targets = Float[Array, "batch 1 sample"]
Values = Float[Array, "batch estimate"]

_BEST_RATIO = 1e-4  # 40 dB: an estimate this good has nothing left to teach
# STOI's frames, third-octave bands, segments and bounds.
_SIZE, _SEGMENT = 400, 30
_BAND_EDGES = 150 * 2 ** ((np.arange(16) - 0.5) / 3)
_SPEECH_RANGE, _CLIPPING = 1e-4, 1 + 10 ** (15 / 20)


def si_snr(estimates: Estimates, targets: Targets) -> Values:
    """In decibels. Means are not removed, since padding would shift them."""
    return -_scale_free_error(_unit(estimates, -1), _unit(targets, -1), (-1,))


def spectral_error(estimates: Estimates, targets: Targets) -> Values:
    """The error in decibels of the square roots of magnitudes, in which faint sounds count too."""
    guess, truth = [_unit(_power(_unit(x, -1), 512) ** 0.25, (1, 3)) for x in (estimates, targets)]
    return _scale_free_error(guess, truth, (1, 3))


def envelope_match(estimates: Estimates, targets: Targets) -> Values:
    """STOI, but that the target's silent frames are masked where STOI cuts them out."""
    hertz = np.fft.rfftfreq(_SIZE, 1 / SAMPLE_RATE)
    bands = np.float32(np.digitize(hertz, _BAND_EDGES) == np.arange(1, 16)[:, None])
    guess, truth = (_power(_unit(x, -1), _SIZE) for x in (estimates, targets))
    level = truth.sum(axis=1, keepdims=True)
    speech = level > _SPEECH_RANGE * level.max(axis=-1, keepdims=True)

    def segments(x: Array) -> Float[Array, "batch band estimate segment frame"]:
        padded = jnp.pad(x, ((0, 0), (0, 0), (0, 0), (_SEGMENT // 2, _SEGMENT // 2)))
        starts = range(0, x.shape[-1], 4)
        return padded[..., np.add.outer(starts, range(_SEGMENT))]

    kept = segments(speech)
    envelopes = (jnp.sqrt(jnp.einsum("kf,bfet->bket", bands, x)) for x in (guess, truth))
    guess, truth = (_unit(segments(x) * kept, -1) for x in envelopes)
    count = jnp.maximum(kept.sum(axis=-1, keepdims=True), 1)
    guess, truth = (
        _unit((x - x.sum(axis=-1, keepdims=True) / count) * kept, -1)
        for x in (jnp.minimum(guess, _CLIPPING * truth), truth)
    )
    weights = kept.mean(axis=-1) ** 2
    matches = ((guess * truth).sum(axis=-1) * weights).mean(axis=1).sum(axis=-1)
    return matches / jnp.maximum(weights[:, 0].sum(axis=-1), 1e-6)


def _power(audio: Array, size: int) -> Float[Array, "batch frequency estimate time"]:
    spectrum = dsp.stft(audio, size, size // 2)
    return spectrum.real**2 + spectrum.imag**2 + 1e-11


def _unit(x: Array, axis: int | tuple[int, ...]) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + 1e-12)


def _scale_free_error(estimates: Array, targets: Array, axis: tuple[int, ...]) -> Values:
    """Both have unit norm."""
    explained = jnp.square((estimates * targets).sum(axis))
    return 10 * jnp.log10((jnp.abs(1 - explained) + _BEST_RATIO) / (explained + _BEST_RATIO))
