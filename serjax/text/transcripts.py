"""Many sentences, numbered once, from which padded batches are cut."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from serjax.core.batch import Sentences
from serjax.text.graphs import fourier_bases
from serjax.text.lexicon import Lexicon

_SMALLEST_SIZE = 32
_BASIS_ENTRIES = 1 << 22  # at once


class Transcripts:
    def __init__(
        self, lexicon: Lexicon, texts: Sequence[str], names: Sequence[str], fourier: bool
    ) -> None:
        """`names` are for errors. `fourier` adds each sentence's eigenvectors to the batches."""
        numbered = [lexicon.number(text, name) for text, name in zip(texts, names, strict=True)]
        self.lengths = np.array([len(words) for words in numbered], np.int32)
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._words = np.concatenate([*numbered, np.zeros(1, np.int32)])
        self._vectors = lexicon.vectors
        self._bases = self._find_bases() if fourier else None

    def batch(
        self, chosen: Int[np.ndarray, " sentences"], rows: int, size: int | None = None
    ) -> Sentences:
        """With no `size`, it is one of a few, each four times the last."""
        lengths, starts = np.zeros((2, rows), np.int32)
        lengths[: len(chosen)], starts[: len(chosen)] = self.lengths[chosen], self._starts[chosen]
        if size is None:
            size = _SMALLEST_SIZE
            while size < lengths.max():
                size *= 4
        places = np.arange(size)
        words = self._words[np.where(places < lengths[:, None], starts[:, None] + places, -1)]
        side = 0 if self._bases is None else size
        bases = np.zeros((rows, side, side), np.float32)
        if self._bases is not None:
            for basis, sentence, length in zip(bases, chosen, lengths.tolist(), strict=False):
                basis[:length, :length] = self._bases.get(sentence, 0)
        return Sentences(words, self._vectors.take(words, axis=0), lengths, bases)

    def _find_bases(self) -> dict[int, np.ndarray]:
        bases: dict[int, np.ndarray] = {}
        for length in set(self.lengths.tolist()) - {0}:
            alike = np.flatnonzero(self.lengths == length)
            for some in np.array_split(alike, 1 + len(alike) * length**2 // _BASIS_ENTRIES):
                words = self._words[self._starts[some, None] + np.arange(length)]
                bases.update(zip(some.tolist(), fourier_bases(self._vectors[words]), strict=True))
        return bases
