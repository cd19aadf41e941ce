"""`serjax enhance` as a whole process: on a long file, and live on one core.

python -m benchmarks.streams file RECORDS NOISE_FOLDER [--minutes 10] [--array linear15]
python -m benchmarks.streams live RECORDS NOISE_FOLDER [--minutes 1] [--array respeaker6]

Other options, such as --direction 60, go to the command. It needs Linux.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import scenes
from benchmarks.harness import peak_megabytes, time_command
from serjax.core.audio import SAMPLE_RATE
from serjax.preparation.noise import load_noise
from serjax.records.index import open_records

_COMMAND = (sys.executable, "-m", "serjax", "enhance")
_PERIOD = SAMPLE_RATE // 50  # what a recorder hands over at a time


def recording(records: Path, noise: Path, array: str, minutes: float) -> Iterator[np.ndarray]:
    """Blocks of (samples, channels) PCM: sixteen mixtures in one room, over and over."""
    keys = [*scenes.COCKTAIL, f"rooms.array={array}", "rooms.test_count=1"]
    opened = open_records(records)
    examples = np.linspace(0, len(opened) - 1, 16).astype(int)
    audio = np.hstack([x.audio for x in scenes.mixtures(opened, load_noise(noise), keys, examples)])
    block = (30_000 * audio.T / np.abs(audio).max()).astype("<i2", order="C")
    samples = round(minutes * 60 * SAMPLE_RATE)
    return (block[: samples - start] for start in range(0, samples, len(block)))


def time_file(blocks: Iterator[np.ndarray], options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, out, first = Path(folder, "room.rf64"), Path(folder, "talker.wav"), next(blocks)
        with soundfile.SoundFile(source, "w", SAMPLE_RATE, first.shape[1], "PCM_16") as file:
            for block in itertools.chain([first], blocks):
                file.write(block)
        seconds, peak = time_command("enhance", str(source), "--out", str(out), *options)
        length = soundfile.info(out).duration
    return f"{length:g} s in {seconds:.1f} s: {length / seconds:.1f} times real time, {peak} MB"


def time_live(blocks: Iterator[np.ndarray], options: list[str]) -> str:
    """A sample's delay runs from when it is spoken until its result can be read."""
    audio, cores = np.concatenate(list(blocks)), sorted(os.sched_getaffinity(0))
    layout = ["--rate", str(SAMPLE_RATE), "--tracks", str(audio.shape[1])]
    command = ["taskset", "-c", str(cores[-1]), *_COMMAND, "-", *layout, *options]
    launched, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        print(process.stderr.readline().decode().strip())  # it says when it is listening
        start, busy_before = time.perf_counter(), _busy_seconds(process.pid)

        def record() -> None:
            for end in range(_PERIOD, len(audio) + 1, _PERIOD):
                time.sleep(max(0, start + end / SAMPLE_RATE - time.perf_counter()))
                process.stdin.write(audio[end - _PERIOD : end].tobytes())
            process.stdin.close()

        threading.Thread(target=record).start()
        delays, samples = [], 0
        while samples < len(audio) - SAMPLE_RATE:
            data = process.stdout.read(1 << 16)
            delays.append(time.perf_counter() - start - samples / SAMPLE_RATE)
            samples += len(data) / 2 if data else np.inf
        load = (_busy_seconds(process.pid) - busy_before) / (time.perf_counter() - start)
        peak = peak_megabytes(process.pid)
        process.stdout.read()
    return (
        f"Ready in {start - launched:.1f} s. Delay of each block's first sample: median "
        f"{np.median(delays):.2f} s, worst {max(delays):.2f} s. {load:.0%} of one core, {peak} MB"
    )


def _busy_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["file", "live"])
    parser.add_argument("records", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--array")
    given, options = parser.parse_known_args()
    live = given.kind == "live"
    array = given.array or ("respeaker6" if live else "linear15")
    blocks = recording(given.records, given.noise, array, given.minutes or (1 if live else 10))
    print((time_live if live else time_file)(blocks, ["--array", array, *options]))


if __name__ == "__main__":
    main()
