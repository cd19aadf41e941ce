"""Long audio is worked on in pieces, which bounds memory and the number of compiled shapes.

Training, evaluation, prediction and enhancement all cut by the one rule here.
"""

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from jaxtyping import Float, Int

from serjax.core.audio import SAMPLE_RATE
from serjax.core.machine import map_ahead

Audio = Float[np.ndarray, "*channels samples"]

PIECE_SAMPLES = 16 * SAMPLE_RATE


def piece_edges(samples: int, size: int = PIECE_SAMPLES) -> Int[np.ndarray, " edges"]:
    """Pieces of `size`, but the last two share what is left, so that none is a scrap."""
    edges = np.append(np.arange(0, samples, size), samples)
    if len(edges) > 2:
        edges[-2] = (edges[-3] + samples) // 2
    return edges


@dataclasses.dataclass(frozen=True)
class Cutting:
    """How `drive` cuts a stream, in samples."""

    size: int
    fade: int  # into the next piece
    context: int = 0  # before each piece, which is heard again but not put out
    live: bool = False  # each piece goes as soon as it is whole
    at_once: int = 1  # pieces that are worked on side by side


def drive(
    blocks: Iterable[Audio], cutting: Cutting, plan: Callable[[Audio], Callable[[], Audio]]
) -> Iterator[Audio]:
    """The one driver for long files and live streams. The result is as long as the input.

    `plan` sees the pieces in order, and returns the work that gives each one's output.
    """

    def after_silence() -> Iterator[Audio]:
        for number, block in enumerate(blocks):
            if cutting.context and not number:
                yield np.zeros((*block.shape[:-1], cutting.context), block.dtype)
            yield block

    pieces = cut(after_silence(), cutting.size, cutting.context + cutting.fade, cutting.live)
    outputs = map_ahead(operator.call, map(plan, pieces), cutting.at_once, cutting.at_once - 1)
    return crossfade((output[..., cutting.context :] for output in outputs), cutting.fade)


def cut(
    blocks: Iterable[Audio], size: int = PIECE_SAMPLES, overlap: int = 0, live: bool = False
) -> Iterator[Audio]:
    """The same pieces from a stream. Each but the last runs `overlap` samples into the next.

    A `live` stream cannot wait to see which pieces are the last two, so its last may be a scrap.
    """
    waiting: list[Audio] = []
    needed = size + overlap if live else 2 * size + 1
    for block in blocks:
        waiting.append(block)
        while sum(each.shape[-1] for each in waiting) >= needed:
            audio = _joined(waiting)
            yield audio[..., : size + overlap]
            waiting = [audio[..., size:]]
    if waiting:
        audio = _joined(waiting)
        edges = piece_edges(audio.shape[-1], size + overlap * live)
        for start, stop in itertools.pairwise(edges):
            yield audio[..., start : stop + overlap]


def crossfade(pieces: Iterable[Audio], overlap: int) -> Iterator[Audio]:
    """Undoes `cut`, fading from each piece into the next."""
    rising = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32)) ** 2
    tail = None
    for piece in pieces:
        if tail is not None:
            seam = tail + rising * (piece[..., :overlap] - tail)
            piece = np.concatenate([seam, piece[..., overlap:]], axis=-1)
        yield piece[..., :-overlap]
        tail = piece[..., -overlap:]
    if tail is not None:
        yield tail


def bucket_size(samples: int, longest: int) -> int:
    """One of nine lengths: `longest`, and each 1.41 times shorter than the one before."""
    rung = min(math.floor(2 * math.log2(longest / samples)), 8)
    return math.ceil(longest * 2 ** (-rung / 2))


def pad_to_bucket(audio: Audio, longest: int, least: int = 0) -> Audio:
    size = bucket_size(max(audio.shape[-1], least), longest)
    padded = np.zeros((*audio.shape[:-1], size), np.float32)
    padded[..., : audio.shape[-1]] = audio
    return padded


def join_pieces(
    scores: Float[np.ndarray, "pieces labels"], owners: Int[np.ndarray, " pieces"]
) -> Float[np.ndarray, "clips labels"]:
    """Each clip's mean over its pieces, which must be next to each other."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.add.reduceat(scores, starts) / np.diff(starts, append=len(owners))[:, None]


def _joined(blocks: list[Audio]) -> Audio:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)
