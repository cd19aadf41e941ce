"""Audio as arrays: the one rate, the one layout, and which channels are worth keeping."""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int
from numpy.typing import ArrayLike

from serjax.core.errors import InputError

SAMPLE_RATE = 16_000
MAX_CHANNELS = 64

_DEAD_POWER = 1e-4  # 40 dB under the loudest channel
# In simulated rooms, microphones 1 cm apart differ by -31 dB at the least. Mono that MP3, AAC,
# Opus or Vorbis coded as stereo differs by -60 dB at the most.
_COPY_MISMATCH = 1e-4
_FAINT_POWER = 1e-5  # 50 dB under full scale
_STEADY_RATIO = 4  # of the loudest frame to the median one
_FRAME = 512
_COMPARED_FRAMES = 128


def as_channels(audio: ArrayLike, name: str = "audio") -> Float32[np.ndarray, "channels samples"]:
    """Checks a caller's array and gives it the one layout. Integer PCM is scaled to [-1, 1]."""
    given = np.asarray(audio)
    if given.size == 0:
        raise InputError(f"{name}: has no samples")
    samples = np.atleast_2d(given)
    transposed = samples.ndim == 2 and samples.shape[0] > samples.shape[1]
    if samples.ndim > 2 or transposed or len(samples) > MAX_CHANNELS:
        raise InputError(
            f"{name}: has shape {given.shape}; expected (samples,) or (channels, samples) with at "
            f"most {MAX_CHANNELS} channels" + (". Transpose it." if transposed else "")
        )
    if samples.dtype.kind in "iu":
        if samples.dtype.itemsize > 4:
            raise InputError(f"{name}: {samples.dtype} is not a PCM type; cast to int16 or float")
        half_range = 2.0 ** (8 * samples.dtype.itemsize - 1)
        centre = half_range if samples.dtype.kind == "u" else 0.0
        return (samples.astype(np.float32) - centre) / half_range
    if not np.can_cast(samples.dtype, np.float32, "same_kind"):
        raise InputError(f"{name}: holds {samples.dtype} values; expected real numbers")
    samples = samples.astype(np.float32, copy=False)
    require_finite(samples, name)
    return samples


def require_finite(audio: Float[np.ndarray, "..."], name: object) -> None:
    if not np.isfinite(audio).all():
        raise InputError(f"{name}: has NaN or infinite samples")


def is_silent(audio: Float[np.ndarray, " samples"]) -> bool:
    """Whether it is both faint and steady. Speech, however faint, rises and falls."""
    size = min(_FRAME, len(audio))
    power = audio[: len(audio) // size * size].reshape(-1, size).var(axis=1, dtype=np.float64)
    return bool(power.max() <= min(_FAINT_POWER, _STEADY_RATIO * np.median(power)))


def live_channels(audio: Float[np.ndarray, "channels samples"]) -> Int[np.ndarray, " live"]:
    """The channels that are neither dead nor a copy of an earlier one. Scale does not matter."""
    if len(audio) == 1:
        return np.array([0])
    frames = _loudest_frames(audio)
    power = frames.var(axis=-1).sum(axis=-1)
    live = np.flatnonzero(power > _DEAD_POWER * power.max())
    if not live.size:
        return np.array([0])
    return live[~np.tril(_are_copies(frames[live]), -1).any(axis=1)]


def _loudest_frames(
    audio: Float[np.ndarray, "channels samples"],
) -> Float[np.ndarray, "channels frames size"]:
    """The loudest frame of each stretch of the audio, so that long input costs one pass."""
    size = min(_FRAME, audio.shape[1])
    count = audio.shape[1] // size
    frames = audio[:, : count * size].reshape(len(audio), count, size)
    if count > _COMPARED_FRAMES:
        energy = np.einsum("cfs,cfs->f", frames, frames)
        stretches = np.array_split(np.arange(count), _COMPARED_FRAMES)
        frames = frames[:, [stretch[energy[stretch].argmax()] for stretch in stretches]]
    return frames.astype(np.float64)


def _are_copies(
    frames: Float[np.ndarray, "channels frames size"],
) -> Bool[np.ndarray, "channels channels"]:
    """Whether a gain turns one channel into another, judged on the upper frequencies.

    Close microphones hear the same low frequencies, and rumble can hold nearly all the power.
    """
    size = frames.shape[-1]
    centred = frames - frames.mean(axis=-1, keepdims=True)
    spectra = np.fft.rfft(centred * np.hanning(size)) * np.fft.rfftfreq(size)
    upper = spectra[..., size // 32 :].reshape(len(frames), -1)
    products = (upper @ upper.conj().T).real
    power = products.diagonal()
    return products**2 >= (1 - _COPY_MISMATCH) * np.outer(power, power)
