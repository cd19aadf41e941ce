"""Small array recordings with a known answer, and no need of a corpus."""

import functools

import numpy as np
import pyroomacoustics
import scipy.signal

RATE = 16_000


def circle(count, radius=0.05):
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)


def voice(seed, seconds=2.0):
    """Syllables of gliding harmonics: sparse in time and frequency, as speech is."""
    rng, count = np.random.default_rng(seed), round(seconds * RATE)

    def wander(per_second):
        knots = rng.standard_normal(int(seconds * per_second) + 2)
        return np.interp(np.arange(count) * per_second / RATE, np.arange(len(knots)), knots)

    phase = 2 * np.pi * np.cumsum(rng.uniform(110, 220) * np.exp(0.15 * wander(8))) / RATE
    harmonics = sum(np.sin(k * phase) * np.exp(wander(10)) / k for k in range(1, 26))
    sound = (harmonics + 0.05 * rng.standard_normal(count)) * np.maximum(wander(9) + 0.4, 0.01)
    return 0.05 * sound / sound.std()


@functools.cache
def _responses(count, azimuth, distance, order):
    material = pyroomacoustics.Material(0.3)
    room = pyroomacoustics.ShoeBox([7, 6, 3], RATE, max_order=order, materials=material)
    centre, angle = np.array([3.2, 2.7, 1.4]), np.radians(azimuth)
    room.add_source(centre + distance * np.array([np.cos(angle), np.sin(angle), 0]))
    room.add_microphone_array((centre + circle(count)).T)
    room.compute_rir()
    return [response for (response,) in room.rir]


def heard(sound, count=4, azimuth=40, distance=2.0, order=14):
    """What `circle(count)` hears. An `order` of 0 leaves the direct path alone."""
    responses = _responses(count, azimuth, distance, order)
    return np.stack([scipy.signal.fftconvolve(sound, each)[: len(sound)] for each in responses])


def with_hiss(audio, decibels=-50, seed=0):
    hiss = np.random.default_rng(seed).standard_normal(audio.shape)
    return (audio + hiss * audio.std() * 10 ** (decibels / 20)).astype(np.float32)


def rumble(seconds, count=4):
    """Noise below 150 Hz, which all microphones of a small array hear almost alike."""
    noise = np.random.default_rng(1).standard_normal(round(seconds * RATE))
    low_pass = scipy.signal.butter(4, 150, fs=RATE, output="sos")
    return heard(scipy.signal.sosfilt(low_pass, noise), count, azimuth=200)


def spectrum_of(audio):
    """(frequency, channel, time), by SciPy."""
    spectrum = scipy.signal.stft(audio, nperseg=512, noverlap=384)[2]
    return np.ascontiguousarray(spectrum.swapaxes(0, 1), np.complex64)


def level_db(signal, reference):
    return 10 * np.log10(np.mean(np.abs(signal) ** 2) / np.mean(np.abs(reference) ** 2))
