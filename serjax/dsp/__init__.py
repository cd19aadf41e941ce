"""Pure, jitted array signal processing, on spectra shaped (..., frequency, channel, time)."""

from serjax.dsp.beamforming import covariance, mvdr
from serjax.dsp.clustering import cacgmm, talker_mask
from serjax.dsp.dereverberation import wpe
from serjax.dsp.directions import angle_feature, dominant_delays, plane_wave_delays
from serjax.dsp.fourier import frame_count, istft, stft

__all__ = [
    "angle_feature",
    "cacgmm",
    "covariance",
    "dominant_delays",
    "frame_count",
    "istft",
    "mvdr",
    "plane_wave_delays",
    "stft",
    "talker_mask",
    "wpe",
]
