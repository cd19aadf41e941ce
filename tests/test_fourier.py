"""The STFT and its inverse."""

import numpy as np
import pytest
import scipy.signal

from serjax import dsp
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def test_frames_are_scipys():
    audio, window = noise(3, 2000), scipy.signal.get_window("hann", 512)
    transform = scipy.signal.ShortTimeFFT(window, 128, 16_000, phase_shift=None)
    expected = transform.stft(audio.astype(float)).swapaxes(0, 1)
    assert agreement_db(dsp.stft(audio), expected) > 120


@pytest.mark.parametrize(
    ("samples", "size", "hop"), [(1, 512, 128), (1000, 512, 256), (3001, 1440, 360)]
)
def test_the_inverse_is_exact_to_the_edges(samples, size, hop):
    audio = noise(2, 3, samples)
    spectrum = dsp.stft(audio, size, hop)
    assert spectrum.shape == (2, size // 2 + 1, 3, dsp.frame_count(samples, size, hop))
    np.testing.assert_allclose(dsp.istft(spectrum, samples, hop), audio, atol=5e-6)


def test_padding_is_not_heard():
    audio = noise(2, 1, 2000)
    audio[0, :, 900:] = np.nan
    padded, frames = dsp.stft(audio, lengths=np.array([900, 2000]))[0], dsp.frame_count(900)
    np.testing.assert_allclose(padded[..., :frames], dsp.stft(audio[0, :, :900]), atol=1e-4)
    assert not padded[..., frames:].any()


def test_shapes_that_cannot_work_are_named():
    with pytest.raises(ValueError, match="multiple of hop=200"):
        dsp.stft(noise(1, 900), 512, 200)
    with pytest.raises(ValueError, match="do not cover 5000 samples"):
        dsp.istft(dsp.stft(noise(1, 900)), 5000)
