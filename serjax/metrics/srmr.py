"""The speech-to-reverberation modulation energy ratio (Falk, Zheng and Chan, 2010).

Speech modulates its envelopes slowly and reverberation quickly, so their ratio needs no
reference. Frames and window are those of the authors' SRMR Toolbox.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
import scipy.signal
from jaxtyping import Float, Float64

Samples = Float[np.ndarray, " samples"]

FRAME_SECONDS = 0.256
_HOPS_A_FRAME = 4
_PIECE_HOPS = 256
_MARGIN_HOPS = 4  # of context for the envelope, at each seam between pieces
_CHANNELS, _LOWEST_CHANNEL = 23, 125.0
_EAR_Q, _NARROWEST = 9.26449, 24.7  # Glasberg and Moore's bandwidths
_BANDS, _SPEECH_BANDS, _BAND_Q = 8, 4, 2.0
_NORMALISED_RANGE = 1e3


def srmr(blocks: Iterable[Samples], rate: int, normalised: bool = False) -> float | None:
    """SRMR of 8 or 16 kHz audio in blocks of any size; None if it is all zeros.

    `normalised` is the variant of Santos, Senoussaoui and Falk (2014), which varies less between
    talkers. It keeps every frame's energies, 83 MB an hour, since it clips them by their peak.
    """
    bands = np.geomspace(4, 30 if normalised else 128, _BANDS)
    pieces = _frame_energies(blocks, rate, bands)
    if normalised:
        kept = list(pieces)
        peak = max((piece.mean(axis=0).max() for piece in kept), default=0)
        pieces = (piece.clip(peak / _NORMALISED_RANGE, peak) for piece in kept)
    energy = sum((piece.sum(axis=-1) for piece in pieces), np.zeros((_CHANNELS, _BANDS)))
    if not energy.any():
        return None
    # A channel carries no modulation faster than it is wide.
    widest = np.argmax(energy.sum(axis=1).cumsum() > 0.9 * energy.sum())
    lower_edges = bands - np.tan(np.pi * bands / rate) / _BAND_Q * rate / (2 * np.pi)
    carried = np.count_nonzero(lower_edges < _bandwidth(_centres(rate)[widest]))
    return float(energy[:, :_SPEECH_BANDS].sum() / energy[:, _SPEECH_BANDS:carried].sum())


def _frame_energies(
    blocks: Iterable[Samples], rate: int, bands: Float64[np.ndarray, " bands"]
) -> Iterator[Float64[np.ndarray, "channels bands frames"]]:
    """A frame ends at every hop, so the first three begin before the signal does.

    Each hop is weighted by each quarter of the window, so overlapping frames are never formed.
    """
    hop = round(FRAME_SECONDS * rate / _HOPS_A_FRAME)
    quarters = (np.hamming(_HOPS_A_FRAME * hop) ** 2).reshape(_HOPS_A_FRAME, hop).T
    filters = [_band_pass(band, rate) for band in bands]
    states = np.zeros((_CHANNELS, _BANDS, 2))
    earlier = np.zeros((_CHANNELS, _BANDS, _HOPS_A_FRAME - 1, _HOPS_A_FRAME))
    for piece, own in _with_margins(blocks, _PIECE_HOPS * hop, _MARGIN_HOPS * hop):
        count = len(piece[own])
        hops = -(-count // hop)
        power = np.zeros(hops * hop)
        parts = np.empty((_CHANNELS, _BANDS, hops, _HOPS_A_FRAME))
        for channel, envelope in enumerate(_envelopes(piece, rate)):
            for band, (numerator, denominator) in enumerate(filters):
                passed, states[channel, band] = scipy.signal.lfilter(
                    numerator, denominator, envelope[own], zi=states[channel, band]
                )
                np.square(passed, out=power[:count])
                parts[channel, band] = power.reshape(hops, hop) @ quarters
        parts = np.concatenate([earlier, parts], axis=2)
        earlier = parts[:, :, hops:]
        yield np.sum([parts[:, :, k : k + hops, k] for k in range(_HOPS_A_FRAME)], axis=0)


def _with_margins(
    blocks: Iterable[Samples], size: int, margin: int
) -> Iterator[tuple[Samples, slice]]:
    """Overlapping pieces, each with the span that it answers for. Seams fall on whole margins."""
    held, start = np.zeros(0, np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > start + size + margin:
            yield held[: start + size + margin], slice(start, start + size)
            held, start = held[start + size - margin :], margin
    if len(held):
        yield held, slice(start, None)


def _envelopes(audio: Samples, rate: int) -> Iterator[Samples]:
    """The Hilbert envelope of each gammatone channel, from the lowest up."""
    count = size = len(audio)
    turn = np.full(count // 2 + 1, -1j)  # irfft drops it at 0 Hz and at half the rate
    if scipy.fft.next_fast_len(count) != count:
        # An awkward length transforms slowly, so do the same circular convolution at a good one.
        kernel = scipy.fft.irfft(turn, count)
        size = scipy.fft.next_fast_len(2 * count, real=True)
        turn = scipy.fft.rfft(np.concatenate([kernel, np.zeros(size - 2 * count), kernel]))
    # In digital silence a filter's state decays to subnormal numbers, which are slow.
    audio = audio.astype(np.float64) + 1e-30 * float(np.abs(audio).max())
    for sections in _gammatones(rate):
        real = scipy.signal.sosfilt(sections, audio)
        imaginary = scipy.fft.irfft(scipy.fft.rfft(real, size) * turn, size)[:count]
        yield np.sqrt(real**2 + imaginary**2)


@functools.cache
def _gammatones(rate: int) -> Float64[np.ndarray, "channels sections 6"]:
    """Slaney's (1993) design: four sections that share their poles, with unit gain at centre."""
    centres = _centres(rate)[:, None]
    angle = 2 * np.pi * centres / rate
    radius = np.exp(-2 * np.pi * 1.019 * _bandwidth(centres) / rate)
    slopes = np.tan(np.pi / 8 * np.array([1, 3, 5, 7]))
    zeros = radius * (np.cos(angle) + slopes * np.sin(angle))
    first, second = -2 * radius * np.cos(angle), radius**2
    delay = np.exp(-1j * angle)
    gain = np.abs((1 - zeros * delay) / (1 + first * delay + second * delay**2))
    return np.stack(np.broadcast_arrays(1 / gain, -zeros / gain, 0, 1, first, second), axis=-1)


def _centres(rate: int) -> Float64[np.ndarray, " channels"]:
    """Evenly spaced on the ERB scale, up to one step short of half the rate."""
    shift = _EAR_Q * _NARROWEST
    return np.geomspace(_LOWEST_CHANNEL + shift, rate / 2 + shift, _CHANNELS + 1)[:-1] - shift


def _bandwidth(hertz: Float64[np.ndarray, "*shape"]) -> Float64[np.ndarray, "*shape"]:
    return hertz / _EAR_Q + _NARROWEST


def _band_pass(hertz: float, rate: int) -> tuple[list[float], list[float]]:
    warped = np.tan(np.pi * hertz / rate)
    width, square = warped / _BAND_Q, warped**2
    return [width, 0, -width], [1 + width + square, 2 * square - 2, 1 - width + square]
