"""The speech-to-reverberation modulation energy ratio (Falk, Zheng and Chan, 2010).

Speech modulates its envelopes slowly and reverberation quickly, so their ratio needs no
reference. Frames and window are those of the authors' SRMR Toolbox.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
import scipy.linalg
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
_ROW = 32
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
    filters = [_BandPass(band, rate) for band in bands]
    earlier = np.zeros((_CHANNELS, _BANDS, _HOPS_A_FRAME - 1, _HOPS_A_FRAME))
    for piece, own in _with_margins(blocks, _PIECE_HOPS * hop, _MARGIN_HOPS * hop):
        count = len(piece[own])
        hops = -(-count // hop)
        parts = np.empty((_CHANNELS, _BANDS, hops, _HOPS_A_FRAME))
        # A small product a hop: BLAS gives a large one to threads, which crawl on busy cores.
        padded, rows = np.zeros(hops * hop), np.empty((hops, hop // _ROW, _ROW + 2))
        for channel, envelope in enumerate(_envelopes(piece, rate)):
            padded[:count] = envelope[own]
            rows[..., :_ROW] = padded.reshape(hops, -1, _ROW)
            for band, band_pass in enumerate(filters):
                power = band_pass(rows, channel).ravel()
                power *= power
                power[count:] = 0
                parts[channel, band] = (power.reshape(hops, 1, hop) @ quarters)[:, 0]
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
        while len(held) > size:
            yield held[:size], slice(start, size - margin)
            held, start = held[size - 2 * margin :], margin
    if len(held):
        yield held, slice(start, None)


def _envelopes(audio: Samples, rate: int) -> Iterator[Samples]:
    """The Hilbert envelope of each gammatone channel, from the lowest up."""
    count = size = len(audio)
    turn = np.full(count // 2 + 1, -1j)  # irfft drops it at 0 Hz and at half the rate
    if scipy.fft.next_fast_len(count, real=True) != count:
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


class _BandPass:
    """A second-order modulation filter, run a row of samples at a time by matrix products.

    Its impulse response is h[n] = Re(residue pole^n) for n > 0, so all that a row needs of the
    past is one complex state. That is faster than a recursion over samples.
    """

    def __init__(self, hertz: float, rate: int) -> None:
        warped = np.tan(np.pi * hertz / rate)
        width = warped / _BAND_Q
        scale = 1 + width + warped**2
        pole = complex(1 - warped**2, np.sqrt(4 * warped**2 - width**2)) / scale
        residue = width / scale * (pole - 1 / pole) / (1j * pole.imag)
        powers = pole ** np.arange(_ROW + 1)
        decay = residue * powers[1:]
        within = scipy.linalg.toeplitz(np.r_[width / scale, decay.real[:-1]], np.zeros(_ROW)).T
        self._to_output = np.vstack([within, decay.real, -decay.imag])
        self._to_state = np.column_stack([powers[-2::-1].real, powers[-2::-1].imag])
        self._step, self._states = powers[-1], np.zeros(_CHANNELS, complex)

    def __call__(
        self, rows: Float64[np.ndarray, "hops rows row+2"], channel: int
    ) -> Float64[np.ndarray, "hops rows row"]:
        """Carries on from the channel's last call. The last two columns are room for the states."""
        inputs = (rows[..., :_ROW] @ self._to_state).view(complex).ravel()
        states, last = scipy.signal.lfilter(
            [0, 1], [1, -self._step], inputs, zi=self._states[channel, None]
        )
        self._states[channel] = last[0]
        rows[..., _ROW:] = states.view(float).reshape(len(rows), -1, 2)
        return rows @ self._to_output
