"""Audio as arrays: the one rate and the one layout."""

import numpy as np
from jaxtyping import Float, Float32
from numpy.typing import ArrayLike

from serjax.core.errors import InputError

SAMPLE_RATE = 16_000
MAX_CHANNELS = 64
SPEED_OF_SOUND = 343.0  # metres a second


def as_channels(audio: ArrayLike, name: str = "audio") -> Float32[np.ndarray, "channels samples"]:
    """Checks a caller's array and gives it the one layout. Integer PCM is scaled to [-1, 1]."""
    try:
        given = np.asarray(audio)
    except ValueError as error:
        raise InputError(f"{name}: its channels differ in length") from error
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
