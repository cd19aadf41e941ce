"""Scores against a reference, gathered a piece at a time so that long audio fits in memory."""

import importlib.util
import itertools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import soxr
from jaxtyping import Float64

from serjax.core.pieces import piece_edges

Pair = Float64[np.ndarray, "2 samples"]  # the estimate, then the reference

SI_SNR_CAP = 100.0  # dB, either way
NARROW_RATE, WIDE_RATE = 8_000, 16_000
# pesq has room for 50 utterances and writes past it unchecked. It counts none under 200 ms and
# no pause under 188 ms, so they take over 19 s, of which its own padding may be 0.6 s.
_PESQ_SECONDS = 18
_STOI_SECONDS = 0.4  # its 30 frames
_ACTIVITY_SECONDS, _ACTIVITY_RANGE = 0.0256, 1e4  # STOI's frame, and its 40 dB


class NoScoreError(Exception):
    """Why a signal has no such score. It is no fault of the input."""


def has_pesq() -> bool:
    return importlib.util.find_spec("pesq") is not None


def require_rate(rate: int, lowest: int) -> None:
    if rate < lowest:
        raise NoScoreError(f"needs a sample rate of {lowest // 1000} kHz")


class Meter(ABC):
    @abstractmethod
    def add(self, pair: Pair) -> None: ...

    @abstractmethod
    def value(self) -> float: ...


class SiSnr(Meter):
    """Keeps the pair's scatter matrix, which is all that the projection needs."""

    def __init__(self) -> None:
        self._count, self._mean, self._scatter = 0, np.zeros(2), np.zeros((2, 2))

    def add(self, pair: Pair) -> None:
        mean, count = pair.mean(axis=1), pair.shape[1]
        centred, shift = pair - mean[:, None], mean - self._mean
        share = count / (self._count + count)
        self._scatter += centred @ centred.T + self._count * share * np.outer(shift, shift)
        self._mean += share * shift
        self._count += count

    def value(self) -> float:
        (estimate, cross), (_, reference) = self._scatter
        target = cross * (cross / reference) if reference else 0.0
        if not target:
            return -SI_SNR_CAP
        # A relative floor, since an absolute one would make the score depend on the gain.
        noise = max(estimate - target, target * 10 ** (-SI_SNR_CAP / 10))
        return float(np.clip(10 * np.log10(target / noise), -SI_SNR_CAP, SI_SNR_CAP))


class _PieceMean(Meter):
    """The mean over pieces, each weighted by the time for which its reference is active."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._scores: list[float | None] = []
        self._powers: list[Float64[np.ndarray, " frames"]] = []

    @abstractmethod
    def _score(self, pair: Pair) -> float | None:
        """None where the reference has too little speech."""

    def _pieces(self, pair: Pair) -> Iterator[Pair]:
        yield pair

    def add(self, pair: Pair) -> None:
        frame = round(_ACTIVITY_SECONDS * self._rate)
        for piece in self._pieces(pair):
            frames = piece[1, : piece.shape[1] // frame * frame].reshape(-1, frame)
            self._powers.append(frames.var(axis=1))
            self._scores.append(self._score(piece) if self._powers[-1].any() else None)

    def value(self) -> float:
        floor = max(power.max(initial=0) for power in self._powers) / _ACTIVITY_RANGE
        weights = [np.count_nonzero(power > floor) for power in self._powers]
        kept = [(s, w) for s, w in zip(self._scores, weights, strict=True) if w and s is not None]
        if not kept:
            raise NoScoreError("too little speech")
        scores, counts = zip(*kept, strict=True)
        # Leaving such a piece out would reward an estimate for dropping speech.
        if not np.isfinite(scores).all():
            raise NoScoreError("the estimate is silent for a long stretch of speech")
        return float(np.average(scores, weights=counts))


class Stoi(_PieceMean):
    def __init__(self, rate: int) -> None:
        require_rate(rate, NARROW_RATE)
        super().__init__(rate)

    def _score(self, pair: Pair) -> float | None:
        from pystoi import stoi

        if pair.shape[1] < _STOI_SECONDS * self._rate:
            return None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not enough STFT frames")
            score = float(stoi(pair[1], pair[0], self._rate))
        return None if score == 1e-5 else score  # what it returns with that warning


class Pesq(_PieceMean):
    def __init__(self, rate: int, mode: str) -> None:
        require_rate(rate, WIDE_RATE if mode == "wb" else NARROW_RATE)
        super().__init__(rate)
        self._mode = mode

    def _pieces(self, pair: Pair) -> Iterator[Pair]:
        edges = piece_edges(pair.shape[1], _PESQ_SECONDS * self._rate)
        return (pair[:, start:stop] for start, stop in itertools.pairwise(edges))

    def _score(self, pair: Pair) -> float | None:
        from pesq import PesqError, pesq

        rate = WIDE_RATE if self._rate >= WIDE_RATE else NARROW_RATE
        if rate != self._rate:
            pair = soxr.resample(pair.T, self._rate, rate).T
        score = pesq(rate, pair[1], pair[0], self._mode, on_error=PesqError.RETURN_VALUES)
        if score in (PesqError.BUFFER_TOO_SHORT, PesqError.NO_UTTERANCES_DETECTED):
            return None
        if score < 0:
            raise MemoryError(f"pesq failed with code {score}")
        return float(score)  # NaN for a silent estimate
