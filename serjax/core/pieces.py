"""Long clips are encoded in pieces, because attention's memory grows with the square of length.

Training, evaluation and prediction all cut and join by these two functions.
"""

import numpy as np
from jaxtyping import Float, Int

from serjax.core.audio import SAMPLE_RATE

PIECE_SAMPLES = 16 * SAMPLE_RATE


def piece_edges(samples: int) -> Int[np.ndarray, " edges"]:
    """The bounds of the fewest equal pieces."""
    count = -(-samples // PIECE_SAMPLES)
    return np.arange(count + 1) * samples // count


def join_pieces(
    scores: Float[np.ndarray, "pieces labels"], owners: Int[np.ndarray, " pieces"]
) -> Float[np.ndarray, "clips labels"]:
    """Each clip's mean over its pieces, which must be next to each other."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.add.reduceat(scores, starts) / np.diff(starts, append=len(owners))[:, None]
