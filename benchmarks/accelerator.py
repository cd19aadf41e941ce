"""Checks and times WPE, mixing and the encoder on the present device, beside their peers.

python -m benchmarks.accelerator [--clips 16]

It needs no data and no network: the sound is synthetic, and the encoder has random weights.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.signal

from benchmarks import mixing
from benchmarks.harness import agreement_db
from serjax.core.audio import SAMPLE_RATE
from serjax.core.machine import usable_cores
from serjax.core.tables import aligned_text

TAPS, DELAY, ITERATIONS = 10, 3, 3
_ROUNDS = 7

Row = list[str]


def race_wpe(clips: int, device: str) -> Iterator[Row]:
    import jax
    import torch

    from serjax import dsp

    spectrum = np.stack([_reverberant_spectrum(seed) for seed in range(clips)])
    for count in sorted({1, clips}):
        ours = jax.device_put(spectrum[:count])
        theirs = torch.from_numpy(spectrum[:count]).to(device, torch.complex128)
        work, exact = f"WPE, {count} x 8 channels x 8 s", _torch_wpe(theirs).cpu().numpy()
        yield _row(work, "serjax", exact, dsp.wpe, ours, TAPS, DELAY, ITERATIONS)
        for dtype in (torch.complex128, torch.complex64):
            yield _row(work, f"PyTorch, {dtype}", exact, _torch_wpe, theirs.to(dtype))


def race_mixing(clips: int, device: str) -> Iterator[Row]:
    """SciPy has the host's cores. serjax's time includes sending it the sounds and responses."""
    scenes, work = mixing.make_scenes(clips, 4, "linear15"), f"Mixing, {clips} x 15 channels x 4 s"
    exact = mixing.peer(usable_cores(), scenes, np.float64)()
    yield _row(work, "serjax", exact, mixing.ours(scenes))
    for threads in sorted({1, usable_cores()}):
        yield _row(work, f"SciPy, {threads} threads", exact, mixing.peer(threads, scenes))


def race_encoder(clips: int, device: str) -> Iterator[Row]:
    import jax
    import torch
    import transformers

    from serjax import load_encoder

    torch.manual_seed(0)
    peer = transformers.HubertModel(transformers.HubertConfig()).eval()
    audio = np.random.default_rng(0).standard_normal((clips, 4 * SAMPLE_RATE), np.float32)
    work, theirs = f"HuBERT base forward, {clips} x 4 s", torch.from_numpy(audio).to(device)
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        peer.save_pretrained(folder)
        exact = peer.to(device, torch.float64)(theirs.double()).last_hidden_state.cpu().numpy()
        torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default
        for name in ("float32", "bfloat16"):
            module, params = load_encoder(folder, name)
            encode = jax.jit(lambda p, x, m=module: m.apply({"params": p}, x).last_hidden_state)
            yield _row(work, f"serjax, {name}", exact, encode, *jax.device_put((params, audio)))
            model, given = peer.to(getattr(torch, name)), theirs.to(getattr(torch, name))
            yield _row(work, f"transformers, {name}", exact, lambda m, x: m(x)[0], model, given)


def _reverberant_spectrum(seed: int) -> np.ndarray:
    """Bursts of noise in a room, over a rumble that all microphones hear almost alike."""
    random, samples, taps = np.random.default_rng(seed), 8 * SAMPLE_RATE, SAMPLE_RATE // 2
    bursts = random.standard_normal(samples) * np.repeat(random.exponential(1, 80) ** 2, 1600)
    responses = random.standard_normal((8, taps)) * np.exp(-7 * np.arange(taps) / taps)
    audio = scipy.signal.fftconvolve(bursts[None], responses)[:, :samples]
    low_pass = scipy.signal.butter(4, 150, fs=SAMPLE_RATE, output="sos")
    rumble = scipy.signal.sosfilt(low_pass, random.standard_normal(samples))
    audio += audio.std() * (rumble / rumble.std() + 0.01 * random.standard_normal(audio.shape))
    return scipy.signal.stft(audio, nperseg=512, noverlap=384)[2].swapaxes(0, 1).astype("complex64")


def _torch_wpe(observed: Any) -> Any:
    """The textbook's WPE, with all bins in one batch."""
    import torch

    frames = observed.shape[-1]
    padded = torch.nn.functional.pad(observed, (DELAY + TAPS - 1, 0))
    past, dry = torch.cat([padded[..., tap : tap + frames] for tap in range(TAPS)], -2), observed
    for _ in range(ITERATIONS):
        power = dry.abs().square().mean(-2, keepdim=True)
        weighted = past / power.maximum(1e-10 * power.amax(-1, keepdim=True))
        filters = torch.linalg.solve_ex(weighted @ past.mH, weighted @ observed.mH).result
        dry = observed - filters.mH @ past
    return dry


def _row(
    work: str, tool: str, exact: np.ndarray, function: Callable[..., Any], *inputs: Any
) -> Row:
    """Inputs and outputs stay on the device while the clock runs."""
    import jax
    import torch

    seconds = []
    for _ in range(2 + _ROUNDS):
        start, output = time.perf_counter(), function(*inputs)
        if isinstance(output, jax.Array):
            output.block_until_ready()
        elif isinstance(output, torch.Tensor) and output.is_cuda:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    if isinstance(output, torch.Tensor):
        output = output.to(torch.from_numpy(exact).dtype).cpu()
    agreement = agreement_db(np.asarray(output).astype(exact.dtype), exact)
    return [work, tool, f"{1000 * statistics.median(seconds[2:]):.1f} ms", f"{agreement:.0f} dB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=16, help="in a batch")
    clips = parser.parse_args().clips
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the card
    import jax
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"{jax.devices()[0].device_kind}; jax {jax.__version__}, torch {torch.__version__}")
    for race in (race_wpe, race_mixing, race_encoder):
        rows = [["Work", "Tool", "Median", "Agreement with float64"], *race(clips, device)]
        print(aligned_text(rows), flush=True)


if __name__ == "__main__":
    main()
