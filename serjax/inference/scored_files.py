"""`serjax score`: the scores of sound files, on every core."""

import collections
import contextlib
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from serjax.core.errors import InputError, explain
from serjax.core.machine import usable_cores
from serjax.core.progress import notify, progress_bar
from serjax.inference.file_pairs import FilePair
from serjax.media.recording import Recording, Stream
from serjax.metrics import intrusive
from serjax.metrics.speech import Blocks, LengthError, Scores, score_against, score_alone

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def score_files(pairs: Sequence[FilePair]) -> list[Scores | InputError]:
    """The scores of each pair, or its error in that place."""
    if not intrusive.has_pesq() and any(pair.reference for pair in pairs):
        notify("PESQ is left empty. To get it: pip install 'serjax[pesq]'")
    workers = min(usable_cores(), len(pairs))
    results = []
    with progress_bar("Scoring", len(pairs)) as advance:
        for result in _in_processes(pairs, workers) if workers > 1 else map(_score, pairs):
            results.append(result)
            advance(1)
    return results


def _score(pair: FilePair) -> Scores | InputError:
    if isinstance(pair.reference, InputError):
        return pair.reference
    try:
        scores = Scores() if pair.reference is None else _compare(pair.estimate, pair.reference)
        # Read afresh, so that SRMR is the same with any reference or none.
        with _first_channel(pair.estimate) as stream:
            return scores | score_alone(_samples(stream, stream.rate), stream.rate)
    except LengthError as error:
        return InputError(f"{pair.estimate} and {pair.reference}: {error}")
    except (InputError, OSError) as error:
        return InputError(explain(error))


def _compare(estimate: Path, reference: Path) -> Scores:
    with _first_channel(estimate) as first, _first_channel(reference) as second:
        rate = min(first.rate, second.rate)
        scores = score_against(_samples(first, rate), _samples(second, rate), rate)
    if first.rate != second.rate:
        scores.remarks.append(f"compared at {rate} Hz")
    return scores


def _first_channel(path: Path) -> contextlib.AbstractContextManager[Stream]:
    return Recording((path,), tracks=(1,)).open()


def _samples(stream: Stream, rate: int) -> Blocks:
    return (block[0] for block in stream.resampled(rate).blocks)


def _in_processes(pairs: Sequence[FilePair], workers: int) -> Iterator[Scores | InputError]:
    """A dead worker takes its pool with it. Only a file that also kills one alone is blamed."""
    waiting = collections.deque(pairs)
    while waiting:
        for result in _until_broken(list(waiting), workers):
            waiting.popleft()
            yield result
        if waiting:
            suspect = waiting.popleft()
            died = InputError(f"{suspect.estimate}: the process that was scoring it died")
            yield from list(_until_broken([suspect], 1)) or [died]


def _until_broken(pairs: Sequence[FilePair], workers: int) -> Iterator[Scores | InputError]:
    """Processes, since pesq holds the GIL. Spawned ones, since forking with threads can hang."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        with _one_thread_each():
            futures = [pool.submit(_score, pair) for pair in pairs]
        yield from (future.result() for future in futures)
    except BrokenExecutor:
        return
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _one_thread_each() -> Iterator[None]:
    """Processes started here keep their matrix products to one core."""
    added = [name for name in _THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
