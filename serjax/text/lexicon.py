"""The words that a model knows. They are stored with it, so it needs no vectors file."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping

import numpy as np
from jaxtyping import Float16, Int32

from serjax.text.tokens import MARKS, tokenize
from serjax.text.vectors import Vectors

UNKNOWN = 0  # its vector is zero


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    words: list[str]  # the unknown word, the marks, the corpus's from the commonest, then others
    vectors: Float16[np.ndarray, "words width"]

    @classmethod
    def gather(
        cls, source: Vectors, texts: Iterable[list[str]], others: int, learned: int = 0
    ) -> "Lexicon":
        """The words of `texts` that have a vector, and the source's first `others`.

        A recurring word needs no vector if it is among the first `learned`, which train their own.
        """
        counts = collections.Counter(token for text in texts for token in text)
        words, known = dict.fromkeys(["", *MARKS]), set(source.words)
        for word, count in counts.most_common():
            if word in known or (count > 1 and len(words) < learned):
                words[word] = None
        return cls.looked_up(source, [*words, *source.words[:others]])

    @classmethod
    def looked_up(cls, source: Vectors, words: Iterable[str]) -> "Lexicon":
        places, words = {x: place for place, x in enumerate(source.words)}, [*dict.fromkeys(words)]
        rows = np.array([-1, *(places.get(word, -1) for word in words[1:])])
        return cls(words, np.where(rows[:, None] >= 0, source.table[rows], np.float16(0)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Lexicon":
        return cls(arrays["words"].tobytes().decode().split("\n"), arrays["vectors"])

    def arrays(self) -> dict[str, np.ndarray]:
        spelt = np.frombuffer("\n".join(self.words).encode(), np.uint8)
        return {"words": spelt, "vectors": self.vectors}

    def number(self, text: str, name: str = "the text") -> Int32[np.ndarray, " tokens"]:
        numbers = self._numbers
        return np.array([numbers.get(token, UNKNOWN) for token in tokenize(text, name)], np.int32)

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}
