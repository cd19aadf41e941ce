"""A folder of noise clips, and which of them each part of a fold may hear."""

import dataclasses
import functools
import hashlib
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Int

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.machine import map_ahead, usable_cores
from serjax.core.progress import notify
from serjax.media.audio import find_sound_files, open_audio, resample

Sound = Float32[np.ndarray, " samples"]

_LONGEST_SECONDS = 60  # of each file
_MOST_HOURS = 24  # all of it is held in memory, at 230 MB an hour
_AUDIBLE = 3e-3  # of a clip's peak
_FEWEST_SHARES = 8
# The cuts of one recording are 1-100032-A-0 in ESC-50, and 100032-3-0-0 in UrbanSound8K.
_CUT_OF_A_RECORDING = re.compile(r"(\d+-\d+)-[A-Z](?:-\d+)?|(\d+)-\d-\d+-\d+")
_CHANNEL_OF_A_RECORDING = re.compile(r"(.*?)(?<![a-z])ch\d+", re.IGNORECASE)  # DEMAND's ch01


@dataclasses.dataclass(frozen=True, eq=False)
class Noise:
    folder: Path
    sounds: list[Sound]
    recordings: Int[np.ndarray, " sounds"]  # numbered from 0, in an order that looks random
    fingerprint: str

    @functools.cached_property
    def digest(self) -> str:
        """Of the samples, for caches. The fingerprint holds on any machine, but sees only names."""
        return hashlib.sha256(
            b"".join(hashlib.sha256(x.data).digest() for x in self.sounds)
        ).hexdigest()

    def parts(self, fold: int, folds: int) -> dict[str, list[Sound]]:
        """The sounds of `train`, `validation` and `test`. No recording is in two of them."""
        count = self.recordings.max() + 1
        if count < 3:
            raise InputError(
                f"{self.folder}: has {count} noise recordings; training, validation and test "
                "each need their own"
            )
        shares = (self.recordings - (fold - 1)) % min(count, max(folds, _FEWEST_SHARES))
        members = {"test": shares == 0, "validation": shares == 1, "train": shares > 1}
        return {part: [self.sounds[i] for i in np.flatnonzero(x)] for part, x in members.items()}


def load_noise(folder: Path) -> Noise:
    """Every sound file at any depth, less the silence at its ends. Unusable ones are named."""
    paths = find_sound_files(folder)
    sounds: dict[str, Sound] = {}
    names, samples = [], 0
    for path, sound in zip(paths, map_ahead(_read, paths, usable_cores(), 16), strict=True):
        if isinstance(sound, InputError):
            notify(f"skipped {sound}")
        elif (digest := hashlib.sha256(sound.data).hexdigest()) not in sounds:
            sounds[digest], samples = sound, samples + len(sound)
            names.append(_recording(path.relative_to(folder)))
        if samples > _MOST_HOURS * 3600 * SAMPLE_RATE:
            raise InputError(f"{folder}: has over {_MOST_HOURS} hours of noise; choose fewer")
    if not sounds:
        raise InputError(f"{folder}: has no usable sound file")
    hashed = [hashlib.sha256(name.encode(errors="replace")).hexdigest() for name in names]
    # Lossy decoders differ in their last digits between machines, so samples stay out of this.
    fingerprint = hashlib.sha256("".join(hashed).encode()).hexdigest()[:16]
    recordings = np.unique(hashed, return_inverse=True)[1]
    return Noise(folder, list(sounds.values()), recordings, fingerprint)


def _recording(path: Path) -> str:
    """One name for the cuts, the channels and the formats of one recording."""
    if cut := _CUT_OF_A_RECORDING.fullmatch(path.stem):
        return cut[1] or cut[2]
    channel = _CHANNEL_OF_A_RECORDING.fullmatch(path.stem)
    return (path.parent / (channel[1] if channel else path.stem)).as_posix()


def _read(path: Path) -> Sound | InputError:
    try:
        with open_audio(path) as reader:
            first = next(reader.blocks(_LONGEST_SECONDS * reader.rate))
            sound = resample(first[first.var(axis=1).argmax()], reader.rate, SAMPLE_RATE)
    except InputError as error:
        return error
    audible = np.flatnonzero(np.abs(sound) > _AUDIBLE * np.abs(sound).max(initial=0))
    if len(audible) < 2:
        return InputError(f"{path}: is silent")
    return np.ascontiguousarray(sound[audible[0] : audible[-1] + 1], np.float32)
