"""The words in recordings of any length."""

import functools
from collections.abc import Callable, Iterable

from serjax.core.pieces import Audio, cut
from serjax.core.silence import is_silent
from serjax.inference.batching import Batcher, padded_piece
from serjax.systems.transcriber import CtcModel


class Transcriber:
    def __init__(self, name: str) -> None:
        self._model = CtcModel(name)

    def __call__(self, audio: Audio) -> str:
        """For one channel at 16 kHz."""
        return self.each([audio])[0]

    def each(self, recordings: Iterable[Audio]) -> list[str]:
        batcher = Batcher(self._model)
        started = [
            [batcher.add(padded_piece(piece)) for piece in cut([audio]) if not is_silent(piece)]
            for audio in recordings
        ]
        batcher.flush()
        texts = ([self._model.spell(piece.result()) for piece in pieces] for pieces in started)
        return [" ".join(filter(None, parts)) for parts in texts]


def when_needed(name: str) -> Callable[[], Transcriber]:
    return functools.cache(lambda: Transcriber(name))
