"""Every way to enhance a benchmark's mixture: serjax's, the classics, an oracle and nara_wpe."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import serjax
from serjax import dsp
from serjax.core.audio import SAMPLE_RATE
from serjax.core.pieces import PIECE_SAMPLES, pad_to_bucket
from serjax.dsp.mixing import Mixture
from serjax.inference.enhancer import Enhancer
from serjax.media.recording import Stream

Method = Callable[[Mixture], np.ndarray]


def given(mixture: Mixture, **options: Any) -> np.ndarray:
    return serjax.enhance(mixture.audio, SAMPLE_RATE, *_cue(mixture), **options)


def estimated(mixture: Mixture) -> np.ndarray:
    return serjax.enhance(mixture.audio, SAMPLE_RATE, mixture.cue.positions)


def blind(mixture: Mixture, **options: Any) -> np.ndarray:
    return serjax.enhance(mixture.audio, SAMPLE_RATE, **options)


def live(mixture: Mixture, **options: Any) -> np.ndarray:
    """From a cold start, so the filters have only this clip to learn from."""
    stream = Stream("live", SAMPLE_RATE, len(mixture.audio), iter([mixture.audio]), live=True)
    return np.concatenate(list(Enhancer.of(*_cue(mixture), **options)(stream)))


def delay_and_sum(mixture: Mixture) -> np.ndarray:
    delays = dsp.plane_wave_delays(*_cue(mixture))
    hertz = np.fft.rfftfreq(size := 2 * mixture.audio.shape[1], 1 / SAMPLE_RATE)
    advances = np.exp(2j * np.pi * hertz * (delays - delays[0])[:, None])
    return np.fft.irfft((np.fft.rfft(mixture.audio, size) * advances).mean(axis=0))[: size // 2]


def oracle_masks(mixture: Mixture) -> np.ndarray:
    """The training-free WPE, then MVDR from the true direct path's share of each point."""
    from serjax.systems.front_end import Setting, dereverberate

    samples = len(mixture.target)
    audio, target = (pad_to_bucket(x, PIECE_SAMPLES) for x in (mixture.audio, mixture.target[None]))
    dry = dereverberate(audio, Setting(SAMPLE_RATE, samples, None))
    spectrum, wanted = (np.asarray(dsp.stft(x, 512, 256, samples)) for x in (dry, target))
    speech, rest = np.abs(wanted[:, 0]) ** 2, np.abs(spectrum[:, 0] - wanted[:, 0]) ** 2
    mask = speech / (speech + rest + 1e-20)
    beam = dsp.mvdr(spectrum, mask, 1 - mask, dsp.frame_count(samples, 512, 256))
    beam = dsp.project_back(beam, spectrum[:, 0], mask)
    return np.asarray(dsp.istft(beam[:, None], audio.shape[1], 256))[0, :samples]


def nara(mixture: Mixture, taps: int, delay: int) -> np.ndarray:
    from nara_wpe import utils, wpe

    spectrum = utils.stft(mixture.audio.astype(np.float64), 512, 128).transpose(2, 0, 1)
    dry = wpe.wpe_v8(spectrum, taps=taps, delay=delay, iterations=3)
    return utils.istft(dry[:, 0].T, 512, 128)[: len(mixture.target)]


def _cue(mixture: Mixture) -> tuple[np.ndarray, float]:
    return mixture.cue.positions, float(mixture.cue.azimuths[0])


METHODS: dict[str, Method] = {
    "delay-and-sum": delay_and_sum,
    "training-free": functools.partial(given, stages="wpe,mvdr"),
    "oracle-masks": oracle_masks,
    "default": given,
    "default-estimated": estimated,
    "default-no-geometry": blind,
    "default-live": live,
    "training-free-no-geometry": functools.partial(blind, stages="wpe,mvdr"),
    "training-free-live": functools.partial(live, stages="wpe,mvdr"),
    **{
        f"nara-{taps}-{delay}": functools.partial(nara, taps=taps, delay=delay)
        for taps, delay in itertools.product((5, 10, 15, 20), (1, 2))
    },
}
