"""The stages that turn many channels into one, and the registry that `--stages` selects from."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import scipy.fft
from jaxtyping import Array, Float, Int

from serjax import dsp
from serjax.dsp.bins import valid_frames
from serjax.dsp.levels import relative_power

Channels = Float[Array, "channel sample"]

_HOP_SECONDS = 0.008  # a quarter of a frame
_WPE_DELAY = 2
# Many channels or few frames get fewer taps: a longer filter would predict some of the speech.
_WPE_TAPS, _WPE_COEFFICIENTS, _FRAMES_PER_COEFFICIENT = 10, 80, 6
# Weighing a point by this power of its level keeps a few loud frames from ruling a covariance.
_COMPRESSION = -0.3


class Setting(NamedTuple):
    """What a stage knows about its audio."""

    rate: int
    length: Int[Array, ""]  # samples before the padding
    bearings: dsp.Bearings | None  # if the talker's direction is known


def dereverberate(audio: Channels, setting: Setting) -> Channels:
    size = _frame_size(setting.rate)
    hop = size // 4
    spectrum = dsp.stft(audio, size, hop, setting.length)
    coefficients = min(_WPE_COEFFICIENTS, spectrum.shape[-1] // _FRAMES_PER_COEFFICIENT)
    taps = min(_WPE_TAPS, max(1, coefficients // len(audio)))
    dry = dsp.wpe(spectrum, taps, _WPE_DELAY, lengths=dsp.frame_count(setting.length, size, hop))
    return dsp.istft(dry, audio.shape[1], hop)


def beamform(audio: Channels, setting: Setting) -> Channels:
    if len(audio) == 1:
        return audio
    size = _frame_size(setting.rate)
    hop = size // 2
    spectrum = dsp.stft(audio, size, hop, setting.length)
    frames = dsp.frame_count(setting.length, size, hop)
    if setting.bearings is None:
        talker = dsp.speech_mask(spectrum, frames)
    else:
        talker = dsp.talker_mask(spectrum, setting.bearings, setting.rate, frames)
    power = relative_power(spectrum, valid_frames(spectrum, frames))
    weights = jnp.where(power > 0, (power + 1e-3) ** _COMPRESSION, 0)
    beam = dsp.mvdr(spectrum, talker * weights, (1 - talker) * weights, frames)
    beam = dsp.project_back(beam, spectrum[:, 0], talker)
    return dsp.istft(beam[:, None], audio.shape[1], hop)


STAGES: dict[str, Callable[[Channels, Setting], Channels]] = {
    "wpe": dereverberate,
    "mvdr": beamform,
}
DEFAULT_STAGES = ("wpe", "mvdr")


@functools.partial(jax.jit, static_argnames=("stages", "rate"))
def run_stages(
    audio: Channels,
    length: Int[Array, ""],
    bearings: dsp.Bearings | None,
    stages: tuple[str, ...],
    rate: int,
) -> Float[Array, " sample"]:
    """The talker as the first channel hears it."""
    for name in stages:
        audio = STAGES[name](audio, Setting(rate, length, bearings))
    return audio[0]


def _frame_size(rate: int) -> int:
    return 4 * scipy.fft.next_fast_len(round(rate * _HOP_SECONDS), real=True)
