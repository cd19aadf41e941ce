"""The training-free stages that turn many channels into one, which `--stages` selects from."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from serjax import dsp
from serjax.dsp.bins import valid_frames
from serjax.dsp.levels import COMPRESSION, relative_power

Channels = Float[Array, "channel sample"]

_WPE_DELAY = 2
# Many channels or few frames get fewer taps: a longer filter would predict some of the speech.
_WPE_TAPS, _WPE_COEFFICIENTS, _WPE_EVIDENCE = 10, 80, 6


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Setting:
    """What a stage knows about its audio."""

    rate: int = dataclasses.field(metadata={"static": True})
    length: Any  # samples before the padding: an int, or its tracer
    bearings: dsp.Bearings | None  # if the talker's direction is known


def dereverberate(audio: Channels, setting: Setting) -> Channels:
    size = dsp.frame_size(setting.rate)
    hop = size // 4
    spectrum = dsp.stft(audio, size, hop, setting.length)
    frames = dsp.frame_count(setting.length, size, hop)
    taps = min(_WPE_TAPS, max(1, _WPE_COEFFICIENTS // len(audio)))
    dry = dsp.wpe(spectrum, taps, _WPE_DELAY, lengths=frames, evidence=_WPE_EVIDENCE)
    return dsp.istft(dry, audio.shape[1], hop)


@jax.jit
def beamform(audio: Channels, setting: Setting) -> Channels:
    if len(audio) == 1:
        return audio
    size = dsp.frame_size(setting.rate)
    hop = size // 2
    spectrum = dsp.stft(audio, size, hop, setting.length)
    frames = dsp.frame_count(setting.length, size, hop)
    if setting.bearings is None:
        talker = dsp.speech_mask(spectrum, frames)
    else:
        talker = dsp.talker_mask(spectrum, setting.bearings, setting.rate, frames)
    power = relative_power(spectrum, valid_frames(spectrum, frames))
    weights = jnp.where(power > 0, (power + 1e-3) ** COMPRESSION, 0)
    beam = dsp.mvdr(spectrum, talker * weights, (1 - talker) * weights, frames)
    beam = dsp.project_back(beam, spectrum[:, 0], talker)
    return dsp.istft(beam[:, None], audio.shape[1], hop)


STAGES: dict[str, Callable[[Channels, Setting], Channels]] = {
    "wpe": dereverberate,
    "mvdr": beamform,
}
TRAINING_FREE = ("wpe", "mvdr")


def run_stages(audio: Channels, setting: Setting, stages: tuple[str, ...]) -> Channels:
    """The first channel of the result is the talker, as the first microphone hears them.

    It can be jitted whole, but on a CPU `dsp.wpe` is faster when called by itself.
    """
    for name in stages:
        audio = STAGES[name](audio, setting)
    return audio
