"""Sounds through long responses, by overlap and save."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from serjax.dsp.fourier import quick_size

Sounds = Float[Array, "source sample"]

_SHORTEST_BLOCK = 8192
_RADIX = 256  # sizes with many factors of two transform fastest


def convolve_sources(
    sounds: Sounds,
    responses: Float[Array, "source channel tap"],
    levels: Callable[[Sounds], tuple[Float[Array, " source"], Any]],
) -> tuple[Float[Array, "channel sample"], Float[Array, " source"], Any]:
    """The sum of the sounds as each channel hears them, and what `levels` returned.

    `levels` gets each sound as the first channel hears it, and gives its gain. Sources are added
    before the inverse transform, and blocks are about as long as a response.
    """
    samples, taps = sounds.shape[1], responses.shape[2]
    count = max(1, samples // max(taps, _SHORTEST_BLOCK))
    block = -(-samples // count)
    size = _RADIX * quick_size(-(-(block + taps - 1) // _RADIX))
    lead = size - block  # of each window, which the circular convolution spoils
    padded = jnp.pad(sounds, ((0, 0), (lead, count * block - samples)))
    windows = [padded[:, start : start + size] for start in range(0, count * block, block)]
    spectra, filters = jnp.fft.rfft(jnp.stack(windows, axis=1)), jnp.fft.rfft(responses, size)

    def joined(products: Complex[Array, "row block frequency"]) -> Float[Array, "row sample"]:
        return jnp.fft.irfft(products, size)[..., lead:].reshape(len(products), -1)[:, :samples]

    gains, notes = levels(joined(spectra * filters[:, :1]))
    scaled = spectra * gains[:, None, None]
    heard = sum(sound * paths[:, None] for sound, paths in zip(scaled, filters, strict=True))
    return joined(jnp.asarray(heard)), gains, notes
