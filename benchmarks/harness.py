"""Times serjax against its peers, in turns, and only where the outputs agree.

Each contender has a process to itself, so its memory and its thread pools are its own. Workers
import the benchmark's module afresh: import JAX, PyTorch and the like inside `prepare`.
"""

import contextlib
import dataclasses
import importlib.metadata
import multiprocessing
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

# Thread pools spin for a while after their last task, which would slow the next contender.
_SETTLE_SECONDS = 0.15
# A peer's setting this much slower than its best on one call is not tried again.
_HOPELESS_RATIO = 1.5


class DisagreementError(Exception):
    """A comparison of speed would be meaningless, because the outputs differ."""


@dataclasses.dataclass(frozen=True)
class Contender:
    """One tool at one setting.

    `prepare(inputs)` runs untimed in the worker and returns the call to time. It must pickle (a
    module's function, or a `functools.partial` of one). The call's result is converted with
    `np.asarray` on the clock, which waits for asynchronous work.
    """

    tool: str
    setting: str
    prepare: Callable[[Any], Callable[[], Any]]


@dataclasses.dataclass
class Result:
    contender: Contender
    agreement_db: float
    first_call_seconds: float
    seconds: list[float] = dataclasses.field(default_factory=list)
    peak_bytes: int = 0

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.seconds)


@dataclasses.dataclass(frozen=True)
class Race:
    ours: Result
    peers: list[Result]
    """Each peer at its fastest correct setting."""
    passed_over: list[Result]
    """The peers' slower and wrong settings."""


def agreement_db(output: np.ndarray, reference: np.ndarray) -> float:
    """The reference's energy over the error's: 80 dB is a relative error of 1e-4."""
    if output.shape != reference.shape or not np.isfinite(output).all():
        return -np.inf
    error = np.linalg.norm((output - reference).ravel())
    return float(20 * np.log10(np.linalg.norm(reference.ravel()) / error)) if error else np.inf


def race(
    inputs: Any,
    ours: Contender,
    peers: Sequence[Contender],
    *,
    min_agreement_db: float,
    rounds: int = 7,
) -> Race:
    """Times `ours` and the fastest correct setting of each tool among `peers`.

    The first peer's output is the reference. Raises `DisagreementError` if ours differs from it,
    or if every setting of some peer does.
    """
    with contextlib.ExitStack() as stack:
        reference: np.ndarray | None = None
        fastest: dict[str, _Worker] = {}
        passed_over = []
        for contender in peers:
            worker = stack.enter_context(contextlib.closing(_Worker(contender, inputs, reference)))
            reference = worker.reference
            loser = worker if worker.result.agreement_db < min_agreement_db else None
            loser = loser or _keep_faster(fastest, worker)
            if loser:
                passed_over.append(loser.result)
                loser.close()
        if wrong := {contender.tool for contender in peers} - fastest.keys():
            raise DisagreementError(f"no setting of {', '.join(sorted(wrong))} is correct")

        our_worker = stack.enter_context(contextlib.closing(_Worker(ours, inputs, reference)))
        if our_worker.result.agreement_db < min_agreement_db:
            raise DisagreementError(
                f"{ours.tool} agrees with {peers[0].tool} to "
                f"{our_worker.result.agreement_db:.1f} dB, short of {min_agreement_db:g} dB"
            )
        finalists = [our_worker, *fastest.values()]
        for worker in finalists:
            worker.result.seconds.clear()
        for _ in range(rounds):
            for worker in finalists:
                worker.time_one_call()
        return Race(our_worker.result, [worker.result for worker in finalists[1:]], passed_over)


def report(title: str, outcome: Race, libraries: Sequence[str]) -> str:
    """A Markdown table, with the hardware and the versions of the named distributions."""
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries)
    lines = [
        f"## {title}",
        "",
        f"{_processor()}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}",
        "",
        "| Tool | Setting | Median | Best | Times ours | First call | Peak memory | Agreement |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for result in [outcome.ours, *outcome.peers]:
        lines.append(
            f"| {result.contender.tool} | {result.contender.setting} "
            f"| {result.median_seconds:.3f} s | {min(result.seconds):.3f} s "
            f"| {result.median_seconds / outcome.ours.median_seconds:.2f} "
            f"| {result.first_call_seconds:.2f} s | {result.peak_bytes / 1e6:.0f} MB "
            f"| {result.agreement_db:.0f} dB |"
        )
    if outcome.passed_over:
        lines += ["", "Passed over:"]
    for result in outcome.passed_over:
        verdict = f"{min(result.seconds):.3f} s" if result.seconds else "wrong"
        lines.append(
            f"- {result.contender.tool}, {result.contender.setting}: "
            f"{verdict}, {result.agreement_db:.0f} dB"
        )
    return "\n".join(lines)


def time_command(*arguments: str) -> tuple[float, int]:
    """A serjax command's seconds, and its own peak in megabytes. `ru_maxrss` has its parent's."""
    start, peak, command = time.perf_counter(), 0, [sys.executable, "-m", "serjax", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"error: {' '.join(command)} failed")
    return time.perf_counter() - start, peak


def peak_megabytes(process: int) -> int:
    """Zero for one that has ended."""
    kilobytes = _system_fact(f"/proc/{process}/status", "VmHWM").removesuffix(" kB")
    return int(kilobytes or 0) // 1000


class _Worker:
    """A contender in its own process, with its first call made and checked."""

    def __init__(self, contender: Contender, inputs: Any, reference: np.ndarray | None) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        output, seconds = self._process.submit(_first_call, contender.prepare, inputs).result()
        self.reference: np.ndarray = output if reference is None else reference
        self.result = Result(contender, agreement_db(output, self.reference), seconds)

    def time_one_call(self) -> None:
        time.sleep(_SETTLE_SECONDS)
        seconds, self.result.peak_bytes = self._process.submit(_later_call).result()
        self.result.seconds.append(seconds)

    def close(self) -> None:
        self._process.shutdown()


def _keep_faster(fastest: dict[str, _Worker], challenger: _Worker) -> _Worker | None:
    """Records the faster of the challenger and its tool's best so far, and returns the other."""
    challenger.time_one_call()
    tool = challenger.result.contender.tool
    if fastest.setdefault(tool, challenger) is challenger:
        return None

    def best(worker: _Worker) -> float:
        return min(worker.result.seconds)

    pair = [fastest[tool], challenger]
    for _ in range(2):
        if max(map(best, pair)) < _HOPELESS_RATIO * min(map(best, pair)):
            for worker in pair:
                worker.time_one_call()
    fastest[tool], loser = sorted(pair, key=best)
    return loser


# The rest runs in the workers, where this holds the prepared call.
_call: Callable[[], Any]


def _timed_call() -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    output = np.asarray(_call())
    return output, time.perf_counter() - start


def _first_call(
    prepare: Callable[[Any], Callable[[], Any]], inputs: Any
) -> tuple[np.ndarray, float]:
    global _call
    _call = prepare(inputs)
    return _timed_call()


def _later_call() -> tuple[float, int]:
    return _timed_call()[1], _peak_bytes()


def _peak_bytes() -> int:
    if sys.platform == "linux":  # where getrusage starts from the parent's peak
        return int(_system_fact("/proc/self/status", "VmHWM").split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _processor() -> str:
    return _system_fact("/proc/cpuinfo", "model name") or platform.processor() or platform.machine()


def _system_fact(path: str, key: str) -> str:
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")
