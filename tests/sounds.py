"""Small synthetic sounds and files for the tests of reading and preparing."""

import av
import numpy as np
import scipy.signal
import soundfile


def babble(seed, seconds=0.25, rate=16_000):
    """Noise with the falling spectrum and the pauses of speech, on the 16-bit grid."""
    count = round(seconds * rate)
    noise = scipy.signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=count))
    noise *= np.sin(np.arange(count) * 10 / rate) ** 2
    return (np.rint(noise / np.abs(noise).max() * 16_000) / 32768).astype(np.float32)


def chord(seconds, rate):
    """The same band-limited sound at any rate. It does not repeat, so a shift in time shows."""
    time = np.arange(round(seconds * rate)) / rate
    return sum(0.2 * np.sin(2 * np.pi * hertz * time) for hertz in (211.3, 503.9, 1307.7))


def save(path, audio, rate=16_000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.transpose(audio), rate, **options)
    return path


def encode(path, audio, rate, codec, options=None):
    """Writes mono or stereo through FFmpeg."""
    audio = np.ascontiguousarray(np.atleast_2d(audio), np.float32)
    layout = "mono" if len(audio) == 1 else "stereo"
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(audio, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def silent_video(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=32, height=32)
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def agreement_db(estimate, reference):
    error = np.sum(np.abs(np.asarray(estimate) - reference) ** 2)
    return 10 * np.log10(np.sum(np.abs(reference) ** 2) / (error + 1e-30))
