"""Sounds through long responses, by overlap and add."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from serjax.dsp.fourier import quick_size

Sounds = Float[Array, "source sample"]


def convolve_sources(
    sounds: Sounds,
    responses: Float[Array, "source channel tap"],
    levels: Callable[[Sounds], tuple[Float[Array, " source"], Any]],
) -> tuple[Float[Array, "channel sample"], Float[Array, " source"], Any]:
    """The sum of the sounds as each channel hears them, and what `levels` returned.

    `levels` gets each sound as the first channel hears it, and gives its gain. Sources are added
    before the inverse transform, and no transform is longer than twice a response.
    """
    samples, taps = sounds.shape[1], responses.shape[2]
    count = max(1, samples // max(taps, 2048))
    block = -(-samples // count)
    size = quick_size(block + taps - 1)
    blocks = jnp.pad(sounds, ((0, 0), (0, count * block - samples))).reshape(-1, count, block)
    spectra, filters = jnp.fft.rfft(blocks, size), jnp.fft.rfft(responses, size)

    def joined(products: Complex[Array, "row block frequency"]) -> Float[Array, "row sample"]:
        parts = jnp.fft.irfft(products, size)
        whole = parts[..., :block]
        if count > 1:
            tails = parts[:, :-1, block : block + taps - 1]
            whole += jnp.pad(tails, ((0, 0), (1, 0), (0, block - taps + 1)))
        return whole.reshape(len(parts), -1)[:, :samples]

    gains, notes = levels(joined(spectra * filters[:, :1]))
    scaled = spectra * gains[:, None, None]
    heard = sum(sound * paths[:, None] for sound, paths in zip(scaled, filters, strict=True))
    return joined(jnp.asarray(heard)), gains, notes
