"""Which channels are worth keeping, and whether they are microphones in one room."""

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

Audio = Float[np.ndarray, "channels samples"]
Frames = Float[np.ndarray, "channels frames size"]
Spectra = Complex[np.ndarray, "channels frames frequency"]
Pairs = Bool[np.ndarray, "channels channels"]

_DEAD_POWER = 1e-4  # 40 dB under the loudest channel
# In simulated rooms, microphones 1 cm apart differ by -31 dB at the least. Mono that MP3, AAC,
# Opus or Vorbis coded as stereo differs by -60 dB at the most.
_COPY_MISMATCH = 1e-4
_FRAME = 512
_COMPARED_FRAMES = 128
# Phase agreement is measured against what chance gives, which is 1 with a deviation under 0.2.
_RELATED, _MOST_FOR_ONE_FREQUENCY = 1.8, 6
_FEWEST_FRAMES = 24


def live_channels(audio: Audio) -> Int[np.ndarray, " live"]:
    """The channels that are neither dead nor a copy of an earlier one. Scale does not matter."""
    if len(audio) == 1:
        return np.array([0])
    frames = _loudest_frames(audio)
    power = frames.var(axis=-1).sum(axis=-1)
    live = np.flatnonzero(power > _DEAD_POWER * power.max())
    if not live.size:
        return np.array([0])
    spectra = _spectra(frames[live])
    distinct = ~np.tril(_are_copies(spectra), -1).any(axis=1)
    # A broken microphone may hiss loudly, but it hears nothing of what most others share.
    hearing = _are_related(spectra[distinct]).any(axis=1)
    return live[distinct][hearing] if hearing.mean() > 0.5 else live[distinct]


def share_a_room(audio: Audio, unsure: bool = True) -> bool:
    """Whether any two channels hear the same sound. The two sides of a call do not.

    `unsure` is the answer for audio that is too short to tell.
    """
    return bool(_are_related(_spectra(_loudest_frames(audio)), unsure).any())


def _loudest_frames(audio: Audio) -> Frames:
    """The loudest frame of each stretch of the audio, so that long input costs one pass."""
    size = min(_FRAME, audio.shape[1])
    count = audio.shape[1] // size
    frames = audio[:, : count * size].reshape(len(audio), count, size)
    if count > _COMPARED_FRAMES:
        energy = np.einsum("cfs,cfs->f", frames, frames)
        stretches = np.array_split(np.arange(count), _COMPARED_FRAMES)
        frames = frames[:, [stretch[energy[stretch].argmax()] for stretch in stretches]]
    return frames.astype(np.float64)


def _spectra(frames: Frames) -> Spectra:
    centred = frames - frames.mean(axis=-1, keepdims=True)
    return np.fft.rfft(centred * np.hanning(frames.shape[-1]))


def _are_copies(spectra: Spectra) -> Pairs:
    """Whether a gain turns one channel into another, judged on the upper frequencies.

    Close microphones hear the same low frequencies, and rumble can hold nearly all the power.
    """
    bins = spectra.shape[-1]
    upper = (spectra * np.arange(bins))[..., bins // 16 :].reshape(len(spectra), -1)
    products = (upper @ upper.conj().T).real
    power = products.diagonal()
    return products**2 >= (1 - _COPY_MISMATCH) * np.outer(power, power)


def _are_related(spectra: Spectra, unsure: bool = True) -> Pairs:
    """Whether two channels keep a steadier phase difference than chance, across the lower band.

    One frequency can count only so much, or mains hum would relate any two channels.
    """
    others = ~np.eye(len(spectra), dtype=bool)
    sounding = (spectra != 0).any(axis=-1).astype(float)
    if sounding.any(axis=0).sum() < _FEWEST_FRAMES:
        return others & unsure
    lower = spectra[..., 2 : spectra.shape[-1] // 4].transpose(2, 0, 1)
    phases = lower / np.maximum(np.abs(lower), 1e-300)
    agreement = np.abs(phases @ phases.conj().swapaxes(1, 2)) ** 2
    agreement /= np.maximum(sounding @ sounding.T, 1)
    return others & (np.minimum(agreement, _MOST_FOR_ONE_FREQUENCY).mean(axis=0) > _RELATED)
