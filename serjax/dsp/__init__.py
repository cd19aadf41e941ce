"""Pure, jitted array signal processing, on spectra shaped (..., frequency, channel, time)."""

from serjax.core.geometry import plane_wave_delays
from serjax.dsp.adaptive import online_mvdr, online_wiener, online_wpe
from serjax.dsp.beamforming import covariance, mvdr, project_back
from serjax.dsp.clustering import cacgmm, talker_mask
from serjax.dsp.dereverberation import wpe
from serjax.dsp.directions import Bearings, bearings, direction_contrast
from serjax.dsp.fourier import frame_count, frame_size, istft, stft
from serjax.dsp.levels import speech_mask
from serjax.dsp.localisation import frame_levels, steered_power
from serjax.dsp.turns import follow_turns

__all__ = [
    "Bearings",
    "bearings",
    "cacgmm",
    "covariance",
    "direction_contrast",
    "follow_turns",
    "frame_count",
    "frame_levels",
    "frame_size",
    "istft",
    "mvdr",
    "online_mvdr",
    "online_wiener",
    "online_wpe",
    "plane_wave_delays",
    "project_back",
    "speech_mask",
    "steered_power",
    "stft",
    "talker_mask",
    "wpe",
]
