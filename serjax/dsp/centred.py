"""PyTorch's centred transform with a Hamming window, which published enhancers were trained on.

Each clip is reflected at its own ends, so padding changes none of its frames.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, Int

Spectra = Complex[Array, "batch frame frequency"]
Valid = Bool[Array, "batch frame"]

SIZE = 400
BINS = SIZE // 2 + 1
_WINDOW = np.hamming(SIZE + 1)[:-1].astype(np.float32)


def centred_stft(
    audio: Float[Array, "batch sample"], lengths: Int[Array, " batch"], hop: int
) -> tuple[Spectra, Valid]:
    count, last = audio.shape[1] // hop + 1, jnp.maximum(lengths - 1, 0)[:, None]
    places = jnp.abs(jnp.arange((count - 1) * hop + SIZE) - SIZE // 2)
    reflected = jnp.take_along_axis(audio, (last - jnp.abs(last - places)).clip(0), axis=1)
    valid = (jnp.arange(count) <= lengths[:, None] // hop) & (lengths[:, None] > 0)
    frames = reflected[:, np.add.outer(np.arange(count) * hop, np.arange(SIZE))]
    return jnp.fft.rfft(jnp.where(valid[..., None], frames, 0) * _WINDOW), valid


def centred_istft(
    spectra: Spectra, valid: Valid, hop: int, samples: int
) -> Float[Array, "batch sample"]:
    windows = jnp.where(valid[..., None], _WINDOW, 0)
    total, weight = (_overlap_add(x * windows, hop) for x in (jnp.fft.irfft(spectra), windows))
    return (total / jnp.where(weight > 0, weight, 1))[:, SIZE // 2 : SIZE // 2 + samples]


def _overlap_add(frames: Float[Array, "batch frame size"], hop: int) -> Array:
    spans = -(-SIZE // hop)
    parts = jnp.split(jnp.pad(frames, ((0, 0), (0, 0), (0, spans * hop - SIZE))), spans, axis=2)
    shifted = [jnp.pad(x, ((0, 0), (n, spans - n), (0, 0))) for n, x in enumerate(parts)]
    return jnp.asarray(sum(shifted)).reshape(len(frames), -1)
