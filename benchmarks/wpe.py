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

from benchmarks import scenes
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
    rng, samples = np.random.default_rng(0), round(seconds * SAMPLE_RATE)
    angles = 2 * np.pi * np.arange(channels) / channels
    circle = _RADIUS_METRES * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    room = scenes.simulate_room(circle, _T60_SECONDS, rng)
    clips = scenes.find_clips([speech])[: int(seconds) + 1]
    talker = np.resize(np.concatenate([scenes.read_clip(clip) for clip in clips]), samples)
    background = scenes.read_clip(scenes.find_clips([noise])[0])
    audio = scenes.mix(room, talker, None, background, rng, snr_db=20).mixture
    if rumble:
        low_pass = scipy.signal.butter(4, 150, fs=SAMPLE_RATE, output="sos")
        source = scipy.signal.sosfilt(low_pass, rng.standard_normal(samples))
        image = scipy.signal.fftconvolve(source[None], room.noise, axes=1)[:, :samples]
        audio = audio + image * audio.std() / image.std()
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
