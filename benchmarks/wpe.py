"""WPE against nara_wpe, on real speech in a simulated room.

python -m benchmarks.wpe SPEECH_FOLDER NOISE_FOLDER [--channels 8] [--seconds 8] [--rumble]
"""

import argparse
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal
from jaxtyping import Complex

from benchmarks.harness import Contender, race, report
from serjax.core.audio import SAMPLE_RATE

Spectrum = Complex[np.ndarray, "frequency channel time"]

SETTINGS = {"taps": 10, "delay": 3, "iterations": 3}
_RADIUS_METRES = 0.05
_T60_SECONDS = 0.6


def record(speech: Path, noise: Path, channels: int, seconds: float, rumble: bool) -> Spectrum:
    """One talker and a noise at 20 dB, heard by a circle of microphones.

    `rumble` adds noise below 150 Hz, as loud as the rest and coherent across the array.
    """
    from benchmarks import scenes  # too heavy for the workers to import
    from serjax.rooms.config import RoomsConfig
    from serjax.rooms.simulation import simulate_room

    samples = round(seconds * SAMPLE_RATE)
    config = RoomsConfig(t60=(_T60_SECONDS, _T60_SECONDS))
    responses = simulate_room(config, scenes.ring(channels, _RADIUS_METRES), (0,)).responses

    def heard(sound: np.ndarray, source: int) -> np.ndarray:
        looped, response = np.resize(sound, samples)[None], responses[source].astype(np.float32)
        image = scipy.signal.fftconvolve(looped, response, axes=1)[:, :samples]
        return image / image.std()

    clips = scenes.find_clips(speech)[: int(seconds) + 1]
    hiss = np.random.default_rng(0).standard_normal((channels + 1, samples))
    audio = heard(np.concatenate([scenes.read_clip(clip) for clip in clips]), 0)
    audio += 0.1 * heard(scenes.read_clip(scenes.find_clips(noise)[0]), 2) + 0.01 * hiss[1:]
    if rumble:
        low_pass = scipy.signal.butter(4, 150, fs=SAMPLE_RATE, output="sos")
        audio += heard(scipy.signal.sosfilt(low_pass, hiss[0]), 2)
    spectrum = scipy.signal.stft(audio, nperseg=512, noverlap=384)[2]
    return np.ascontiguousarray(spectrum.swapaxes(0, 1), np.complex64)


def ours(spectrum: Spectrum) -> Callable[[], Any]:
    from serjax.dsp import wpe

    return lambda: wpe(spectrum, **SETTINGS)


def nara(variant: str, dtype: str, threads: int | None, spectrum: Spectrum) -> Callable[[], Any]:
    import nara_wpe.wpe
    import threadpoolctl

    threadpoolctl.threadpool_limits(threads)
    function, given = getattr(nara_wpe.wpe, variant), spectrum.astype(dtype)
    return lambda: function(given, **SETTINGS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--channels", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rumble", action="store_true", help="add coherent low-frequency noise")
    options = parser.parse_args()

    variants = itertools.product(["wpe_v8", "wpe_v7"], ["complex128", "complex64"], [None, 1])
    peers = [
        Contender(
            "nara_wpe",
            f"{variant}, {dtype}, {'one thread' if threads else 'all threads'}",
            functools.partial(nara, variant, dtype, threads),
        )
        for variant, dtype, threads in variants
    ]
    outcome = race(
        record(**vars(options)), Contender("serjax", "complex64", ours), peers, min_agreement_db=40
    )
    title = f"WPE, {options.channels} channels, {options.seconds:g} s" + ", rumble" * options.rumble
    print(report(title, outcome, ["jax", "nara-wpe", "numpy"]))


if __name__ == "__main__":
    main()
