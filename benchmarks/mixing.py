"""Mixing a batch, against `scipy.signal.fftconvolve` doing the same job.

python -m benchmarks.mixing [--batch 8] [--seconds 4] [--array linear15]

Each row's three sounds go through their responses, are set to an SIR and an SNR at the first
microphone, and are added to sensor noise. The talker's direct path is the target.
"""

import argparse
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.signal

from benchmarks.harness import Contender, race, report
from serjax.core.audio import SAMPLE_RATE
from serjax.core.machine import usable_cores
from serjax.core.scenes import Room, Scenes

# Fixed, so that the outputs can be compared. The two tools draw different sensor noise.
_SIR, _SNR, _HISS = 3.0, 10.0, 90.0
_MARGIN = 320  # the interferer's fade at each end


def make_scenes(batch: int, seconds: float, array: str) -> Scenes:
    from serjax.core.geometry import load_array
    from serjax.rooms.config import RoomsConfig
    from serjax.rooms.simulation import simulate_room

    rooms = [simulate_room(RoomsConfig(), load_array(array), (row,)) for row in range(batch)]
    samples = round(seconds * SAMPLE_RATE)
    sounds = np.random.default_rng(0).standard_normal((batch, 3, samples), np.float32)
    sounds[:, 1, :_MARGIN] = sounds[:, 1, -_MARGIN:] = 0
    bank = Room(*map(np.stack, zip(*rooms, strict=True)))
    return Scenes(sounds, np.full(batch, samples, np.int32), bank, np.ones(batch, np.float32))


def ours(scenes: Scenes) -> Callable[[], Any]:
    import jax

    from serjax.dsp.mixing import MixingConfig, mix

    config = MixingConfig(snr=(_SNR, _SNR), sir=(_SIR, _SIR), overlap=(1, 1), hiss=(_HISS, _HISS))
    keys = jax.random.split(jax.random.key(0), len(scenes.sounds))
    return lambda: jax.block_until_ready(mix(scenes, keys, config)).audio


def peer(threads: int, scenes: Scenes, dtype: type = np.float32) -> Callable[[], Any]:
    """Threads take a row each, which is faster than SciPy's own threaded transforms."""
    samples, convolve = scenes.sounds.shape[-1], scipy.signal.fftconvolve
    sounds, responses, direct_paths = (x.astype(dtype) for x in (scenes.sounds, *scenes.rooms[:2]))
    audio = np.empty((len(responses), responses.shape[2], samples), dtype)
    targets = np.empty((len(responses), samples), dtype)
    wanted = 10 ** (-np.float32([0, _SIR, _SNR]) / 10)

    def mix_row(row: int) -> None:
        images = convolve(sounds[row, :, None], responses[row], axes=-1)[..., :samples]
        power = np.square(images[:, 0]).mean(axis=1)
        hiss = np.random.default_rng(row).random(audio.shape[1:], np.float32) - 0.5
        audio[row] = np.einsum("s,sct->ct", np.sqrt(power[0] * wanted / power), images)
        audio[row] += hiss * np.sqrt(12 * power[0] * 0.1 ** (_HISS / 10))
        targets[row] = convolve(sounds[row, 0], direct_paths[row, 0, 0])[:samples]

    def mix_batch() -> np.ndarray:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(mix_row, range(len(audio))))
        return audio

    return mix_batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--array", default="linear15")
    options = parser.parse_args()
    peers = [
        Contender("SciPy", "one thread", functools.partial(peer, 1)),
        Contender("SciPy on threads", "all cores", functools.partial(peer, usable_cores())),
    ]
    scenes = make_scenes(**vars(options))
    outcome = race(scenes, Contender("serjax", "float32", ours), peers, min_agreement_db=70)
    title = f"Mixing {options.batch} x {options.seconds:g} s, {options.array}"
    print(report(title, outcome, ["jax", "scipy"]))


if __name__ == "__main__":
    main()
