"""SI-SNR, STOI, PESQ and SRMR of speech. A score that does not exist is None, with a reason."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import soxr
from jaxtyping import Float, Real

from serjax.core.audio import require_finite
from serjax.core.errors import InputError, look_up
from serjax.core.pieces import cut
from serjax.metrics import intrusive
from serjax.metrics.intrusive import NARROW_RATE, WIDE_RATE, Meter, NoScoreError

Signal = Real[np.ndarray, " samples"]
Blocks = Iterable[Float[np.ndarray, " samples"]]

ALL = ("si_snr", "stoi", "pesq_nb", "pesq_wb", "srmr")

_METERS: dict[str, Callable[[int], Meter]] = {
    "si_snr": lambda _: intrusive.SiSnr(),
    "stoi": intrusive.Stoi,
    "pesq_nb": functools.partial(intrusive.Pesq, mode="nb"),
    "pesq_wb": functools.partial(intrusive.Pesq, mode="wb"),
}
_PIECE_SECONDS = 60  # pystoi takes about 3 MB a second
_BLOCK_SAMPLES = 1 << 16
# Codecs and STFTs pad or drop a few frames at the end. More than that is a wrong pair.
_SLACK_SECONDS, _SLACK_SHARE = 0.25, 0.1


class LengthError(InputError):
    """An estimate and a reference too unequal to be the same speech."""


@dataclass
class Scores:
    values: dict[str, float | None] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # why a value is None
    remarks: list[str] = field(default_factory=list)

    def __or__(self, other: "Scores") -> "Scores":
        return Scores(
            self.values | other.values, self.reasons | other.reasons, self.remarks + other.remarks
        )

    @property
    def note(self) -> str:
        names: dict[str, list[str]] = {}
        for name in filter(self.reasons.__contains__, self.values):
            names.setdefault(self.reasons[name], []).append(name)
        gaps = [f"no {', '.join(each)}: {reason}" for reason, each in names.items()]
        return "; ".join(gaps + self.remarks)


def si_snr(estimate: Signal, reference: Signal) -> float:
    """Scale-invariant SNR in dB, within 100 either way. Silence on either side gives -100."""
    if len(_checked(estimate, "estimate")) != len(_checked(reference, "reference")):
        raise InputError(
            f"the estimate has {len(estimate)} samples, the reference {len(reference)}"
        )
    meter = intrusive.SiSnr()
    meter.add(np.stack([estimate, reference], dtype=np.float64))
    return meter.value()


def speech_scores(
    estimate: Signal, reference: Signal | None, rate: int, names: Sequence[str] = ALL
) -> dict[str, float | None]:
    """The named scores: None for silence, too short a clip, no reference, or no `pesq`."""
    for name in names:
        look_up(dict.fromkeys(ALL), name, "score")
    if not (0 < rate < np.inf and rate == int(rate)):
        raise InputError(f"the sample rate must be a positive whole number, not {rate}")
    estimate, scores = _checked(estimate, "estimate"), Scores()
    if reference is not None and (compared := [name for name in names if name in _METERS]):
        reference = _checked(reference, "reference")
        scores |= score_against(_blocks(estimate), _blocks(reference), int(rate), compared)
    if "srmr" in names:
        scores |= score_alone(_blocks(estimate), int(rate))
    return {name: scores.values.get(name) for name in names}


def score_against(
    estimate: Blocks, reference: Blocks, rate: int, names: Sequence[str] = tuple(_METERS)
) -> Scores:
    """The scores that need a reference. The two must start together."""
    scores, meters = Scores(dict.fromkeys(names)), {}
    for name in names:
        try:
            if intrusive.has_pesq() or not name.startswith("pesq"):
                meters[name] = _METERS[name](rate)
        except NoScoreError as reason:
            scores.reasons[name] = str(reason)
    sides = _Watched(estimate), _Watched(reference)
    for pair in cut(_side_by_side(*sides), _PIECE_SECONDS * rate):
        for meter in meters.values():
            meter.add(pair)
    scores.remarks += _compare_lengths(sides[0].count, sides[1].count, rate)
    for name, meter in meters.items():
        try:
            sides[0].require_sound("estimate")
            sides[1].require_sound("reference")
            scores.values[name] = meter.value()
        except NoScoreError as reason:
            scores.reasons[name] = str(reason)
    return scores


def score_alone(estimate: Blocks, rate: int) -> Scores:
    """SRMR, at a rate that it was made for: its filters spread to half the rate."""
    from serjax.metrics.srmr import FRAME_SECONDS, srmr  # scipy.signal is slow to import

    watched, new_rate = _Watched(estimate), WIDE_RATE if rate >= WIDE_RATE else NARROW_RATE
    try:
        intrusive.require_rate(rate, NARROW_RATE)
        value = srmr(_resampled(watched, rate, new_rate), new_rate)
        watched.require_sound("estimate")
        if watched.count < FRAME_SECONDS * rate:
            raise NoScoreError("too little speech")
    except NoScoreError as reason:
        return Scores({"srmr": None}, {"srmr": str(reason)})
    return Scores({"srmr": value})


class _Watched:
    """Passes blocks on in float64, and learns their length and range."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._lowest, self._highest = blocks, np.inf, -np.inf
        self.count = 0

    def __iter__(self) -> Iterator[Float[np.ndarray, " samples"]]:
        for block in filter(len, self._blocks):
            self.count += len(block)
            self._lowest = min(self._lowest, block.min())
            self._highest = max(self._highest, block.max())
            yield block.astype(np.float64)

    def require_sound(self, name: str) -> None:
        if self._lowest >= self._highest:
            raise NoScoreError(f"the {name} is silent")


def _side_by_side(first: Blocks, second: Blocks) -> Iterator[intrusive.Pair]:
    """Ends with the shorter, but reads both to the end."""
    others, held = iter(second), np.zeros(0)
    for block in first:
        while len(held) < len(block) and (more := next(others, None)) is not None:
            held = np.concatenate([held, more])
        if count := min(len(block), len(held)):
            yield np.stack([block[:count], held[:count]])
        held = held[count:]
    for _ in others:
        pass


def _compare_lengths(estimate: int, reference: int, rate: int) -> list[str]:
    excess = abs(estimate - reference)
    if excess > min(_SLACK_SECONDS * rate, _SLACK_SHARE * max(estimate, reference)):
        raise LengthError(
            f"the lengths differ: the estimate lasts {estimate / rate:.3f} s, "
            f"and the reference {reference / rate:.3f} s"
        )
    longer = "estimate" if estimate > reference else "reference"
    # Resampling alone can leave one sample over.
    return [f"the {longer}'s last {1000 * excess / rate:.3g} ms are unmatched"] * (excess > 1)


def _resampled(blocks: Blocks, rate: int, new_rate: int) -> Blocks:
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1, "float64")
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0), last=True)


def _blocks(signal: Signal) -> Blocks:
    return np.split(signal, range(_BLOCK_SAMPLES, len(signal), _BLOCK_SAMPLES))


def _checked(signal: Signal, name: str) -> Signal:
    signal = np.asarray(signal)
    if signal.ndim != 1 or not signal.size or np.iscomplexobj(signal):
        raise InputError(
            f"{name}: is {signal.dtype} with shape {signal.shape}; expected real (samples,)"
        )
    require_finite(signal, name)
    return signal
