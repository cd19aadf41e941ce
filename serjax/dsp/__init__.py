"""Pure, jitted array signal processing, on spectra shaped (..., frequency, channel, time)."""

from serjax.dsp.adaptive import online_mvdr, online_wiener, online_wpe
from serjax.dsp.beamforming import covariance, mvdr, project_back
from serjax.dsp.clustering import cacgmm, talker_mask
from serjax.dsp.dereverberation import wpe
from serjax.dsp.directions import Bearings, bearings, direction_contrast, plane_wave_delays
from serjax.dsp.fourier import frame_count, frame_size, istft, stft
from serjax.dsp.levels import speech_mask

__all__ = [
    "Bearings",
    "bearings",
    "cacgmm",
    "covariance",
    "direction_contrast",
    "frame_count",
    "frame_size",
    "istft",
    "mvdr",
    "online_mvdr",
    "online_wiener",
    "online_wpe",
    "plane_wave_delays",
    "project_back",
    "speech_mask",
    "stft",
    "talker_mask",
    "wpe",
]
