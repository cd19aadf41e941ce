"""Takes the room out of a clip, so that it sounds as if recorded close up in a studio.

Within one corpus the noise floor is fixed, so the loudest speech is also the cleanest. A model
that never hears clean calm speech learns that clean means angry.
"""

import numpy as np
import scipy.ndimage
import scipy.signal
from jaxtyping import Float

Sound = Float[np.ndarray, " samples"]

_FRAMES = {"nperseg": 512, "noverlap": 384}
_FLOOR_QUANTILE = 0.15
_LATE_FRAMES = 6  # 48 ms, after which an echo is reverberation
_NOISE_FACTOR, _ECHO_FACTOR, _LEAST_GAIN_DECADES = (3, 12), (0, 0.7), (-3, -1.3)


def dried(sound: Sound, random: np.random.Generator) -> Sound:
    """Spectral subtraction of the noise floor and of late echoes, by drawn amounts."""
    padded = np.pad(sound, (0, max(_FRAMES["nperseg"] - len(sound), 0)))
    spectrum = scipy.signal.stft(padded, **_FRAMES)[2]
    power = scipy.ndimage.uniform_filter(np.abs(spectrum) ** 2, 3).clip(1e-30)
    floor = np.quantile(power, _FLOOR_QUANTILE, axis=1, keepdims=True)
    echoes = np.pad(power, ((0, 0), (_LATE_FRAMES, 0)))[:, :-_LATE_FRAMES]
    unwanted = random.uniform(*_NOISE_FACTOR) * floor + random.uniform(*_ECHO_FACTOR) * echoes
    gains = (1 - unwanted / power).clip(10 ** random.uniform(*_LEAST_GAIN_DECADES))
    kept = spectrum * scipy.ndimage.uniform_filter(gains, 3)
    return scipy.signal.istft(kept, **_FRAMES)[1][: len(sound)]
