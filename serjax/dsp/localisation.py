"""Which directions new sound comes from in each frame, by SRP-PHAT on its onsets."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Complex, Float

from serjax.core.geometry import plane_wave_delays
from serjax.dsp.bins import as_spectrum, valid_frames
from serjax.dsp.levels import Points

Half = Float[Array, "*batch bearing time"]
Halves = tuple[Half, Half]  # below 180 degrees, and from there on

AZIMUTHS = np.arange(0, 360, 2.5)
LOOK_AHEAD = 3  # frames

_BAND = slice(16, 225)  # 500 Hz to 7 kHz, at any rate, in a frame of 32 ms
_ABOVE_RUMBLE = 3  # the bin of 94 Hz
_LOOK_BACK = 16  # frames: a quarter of a second, which spans the beats of a rotor
_LEAST_PAST = 6  # frames; with fewer, steady noise seems to start when the recording does
_RISE = 2.5
_SUSTAIN = 0.5
_CLICK, _SYLLABLE = 0.3, 0.5  # the share of its power that each keeps after 48 ms, in a room
_GLIDE_BINS = 9  # a harmonic stays within these as the pitch moves
_SHARPNESS = 8
_SILENT_POWER = 1e-12  # of the bin's loudest value


@jax.jit
def steered_power(
    spectrum: ArrayLike,
    positions: ArrayLike,
    sample_rate: ArrayLike,
    lengths: ArrayLike | None = None,
) -> Float[Array, "*batch time bearing"]:
    """Votes for each of `AZIMUTHS`, from a transform of about 32 ms that hops by half.

        fit = |d^H (x / |x|)|^2 / channels^2
        power = sum over frequency of onset * best^2 * (fit / best)^8

    The first line is SRP-PHAT at one point, for the steering vector d, and `best` is its largest
    value. The exponent narrows a small array's broad lobes, which would merge two talkers into
    one between them. A frame depends on the 16 before it and the 3 after it, and on no others.
    """
    spectrum = jax.lax.stop_gradient(as_spectrum(spectrum))
    positions = jnp.asarray(positions, jnp.float32)
    *batch, bins, channels, frames = spectrum.shape
    if positions.shape != (channels, 3):
        raise ValueError(f"expected positions of shape ({channels}, 3), not {positions.shape}")
    frequencies = (jnp.linspace(0, 0.5, bins, dtype=jnp.float32) * sample_rate)[_BAND]
    # Opposite bearings have opposite delays, so half of them give all the products.
    delays = plane_wave_delays(positions, AZIMUTHS[AZIMUTHS < 180].astype(np.float32))

    # Summing as it goes never holds a value for each frequency, time and bearing at once.
    def add_bin(totals: Halves, each: tuple[Array, Array, Array]) -> tuple[Halves, None]:
        signal, onsets, frequency = each
        fits = _fits(signal, 2 * np.pi * frequency * delays)
        best = jnp.maximum(*fits).max(axis=-2, keepdims=True)
        weight, inverse = onsets[..., None, :] * best**2, 1 / (best + 1e-12)
        front, back = (weight * (fit * inverse) ** _SHARPNESS for fit in fits)
        return (totals[0] + front, totals[1] + back), None

    with jax.named_scope("steered_power"):
        band = jnp.where(valid_frames(spectrum, lengths)[..., None, :], spectrum, 0)
        band = band[..., _BAND, :, :]
        power = (band.real**2 + band.imag**2).sum(axis=-2)
        power = jnp.where(power > _SILENT_POWER * power.max(axis=-1, keepdims=True), power, 0)
        by_bin = jnp.moveaxis(band, -3, 0), jnp.moveaxis(_onsets(power), -2, 0), frequencies
        blank = jnp.zeros((*batch, len(delays), frames), jnp.float32)
        totals, _ = jax.lax.scan(add_bin, (blank, blank), by_bin)
        return jnp.concatenate(totals, axis=-2).mT


@jax.jit
def frame_levels(spectrum: ArrayLike) -> Float[Array, "*batch time"]:
    """Each frame's power in the band of speech."""
    band = as_spectrum(spectrum)[..., _ABOVE_RUMBLE : _BAND.stop, :, :]
    return (band.real**2 + band.imag**2).sum(axis=(-3, -2))


def _fits(
    signal: Complex[Array, "*batch channel time"], phases: Float[Array, "bearing channel"]
) -> Halves:
    """The fit to these phases and to their negatives. A dead channel counts for nothing."""
    power = signal.real**2 + signal.imag**2
    live = (power > 0).sum(axis=-2, keepdims=True, dtype=jnp.float32)
    scale = jnp.where(power > 0, jax.lax.rsqrt(power) / live, 0)
    cos_real, cos_imaginary, sin_real, sin_imaginary = (
        jnp.matmul(wave, part * scale, precision=jax.lax.Precision.HIGHEST)
        for wave in (jnp.cos(phases), jnp.sin(phases))
        for part in (signal.real, signal.imag)
    )
    return (
        (cos_real - sin_imaginary) ** 2 + (cos_imaginary + sin_real) ** 2,
        (cos_real + sin_imaginary) ** 2 + (cos_imaginary - sin_real) ** 2,
    )


def _onsets(power: Points) -> Points:
    """Up to 1 where the power rises above all of its recent past, and stays up.

    There the direct path has arrived and the echoes have not. Steady noise does not rise and a
    click does not stay, so neither has a vote, and no noise floor has to be learnt.
    """
    # Neighbouring frames overlap, so an onset is spread over two.
    past = functools.reduce(jnp.maximum, (_at(power, -lag) for lag in range(2, _LOOK_BACK + 1)))
    risen = (power > _RISE * past) & (_at(power, -_LEAST_PAST) > 0)
    onsets = jnp.where(risen & (_kept(power, 2) > _SUSTAIN), 1 - _RISE * past / power, 0)

    # A click's echoes stay up in a few bins by chance, so judge the frame as a whole too.
    window = (1,) * (power.ndim - 2) + (_GLIDE_BINS, 1)
    broad = jax.lax.reduce_window(power, 0.0, jax.lax.add, window, (1,) * power.ndim, "SAME")
    kept = (onsets * _kept(broad, LOOK_AHEAD)).sum(axis=-2) / (onsets.sum(axis=-2) + 1e-12)
    return onsets * jnp.clip((kept - _CLICK) / (_SYLLABLE - _CLICK), 0, 1)[..., None, :]


def _kept(power: Points, later: int) -> Points:
    """The share, at most 1, of an onset's power that is left some frames later."""
    peak = jnp.maximum(power, _at(power, 1))
    return jnp.minimum(_at(power, later), peak) / jnp.where(peak > 0, peak, 1)


def _at(power: Points, offset: int) -> Points:
    """The power `offset` frames later, or zero beyond the ends."""
    widths = [(0, 0, 0)] * (power.ndim - 1) + [(-offset, offset, 0)]
    return jax.lax.pad(power, np.float32(0), widths)
