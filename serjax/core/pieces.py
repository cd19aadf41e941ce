"""Long audio is worked on in pieces, which bounds memory and the number of compiled shapes.

Training, evaluation, prediction and enhancement all cut by the one rule here.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float, Int

from serjax.core.audio import SAMPLE_RATE

Audio = Float[np.ndarray, "*channels samples"]

PIECE_SAMPLES = 16 * SAMPLE_RATE


def piece_edges(samples: int, size: int = PIECE_SAMPLES) -> Int[np.ndarray, " edges"]:
    """Pieces of `size`, but the last two share what is left, so that none is a scrap."""
    edges = np.append(np.arange(0, samples, size), samples)
    if len(edges) > 2:
        edges[-2] = (edges[-3] + samples) // 2
    return edges


def cut(blocks: Iterable[Audio], size: int = PIECE_SAMPLES, overlap: int = 0) -> Iterator[Audio]:
    """The same pieces from a stream. Each but the last runs `overlap` samples into the next."""
    waiting: list[Audio] = []
    for block in blocks:
        waiting.append(block)
        while sum(each.shape[-1] for each in waiting) > 2 * size:
            audio = _joined(waiting)
            yield audio[..., : size + overlap]
            waiting = [audio[..., size:]]
    if waiting:
        audio = _joined(waiting)
        for start, stop in itertools.pairwise(piece_edges(audio.shape[-1], size)):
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


def pad_to_bucket(audio: Audio, longest: int) -> Audio:
    """Pads to one of nine lengths: `longest`, and each 1.41 times shorter than the one before."""
    rung = min(math.floor(2 * math.log2(longest / audio.shape[-1])), 8)
    padded = np.zeros((*audio.shape[:-1], math.ceil(longest * 2 ** (-rung / 2))), np.float32)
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
