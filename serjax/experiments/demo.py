"""`serjax demo`: two voices in a noisy room, from the mixing to the page."""

from pathlib import Path

import jax
import numpy as np
import scipy.signal

from serjax.core.audio import SAMPLE_RATE
from serjax.core.files import write_text
from serjax.core.geometry import load_array
from serjax.core.progress import notify
from serjax.core.scenes import Scenes
from serjax.core.shipped import SHIPPED
from serjax.core.tables import aligned_text
from serjax.corpora.crema_d import list_crema_d
from serjax.dsp.mixing import MixingConfig, Mixture, mix
from serjax.experiments.report.demo import Hearing, Talker, render, summary_rows
from serjax.inference.enhancer import enhance
from serjax.inference.recognizer import Recognizer
from serjax.media.audio import read_audio, resample, write_audio
from serjax.rooms.config import RoomsConfig
from serjax.rooms.simulation import simulate_room

ARRAY = "linear15"
_ROOM = RoomsConfig(
    width=(6, 7), height=(3, 3), t60=(0.4, 0.4), distance=(1.5, 2), separation=(50, 90)
)
_MIXING = MixingConfig(snr=(10, 10), sir=(0, 0), overlap=(1, 1))
_SEED = 0


def demo(out: Path) -> str:
    """Writes the page and the array's recording, and returns what to tell the user."""
    out.mkdir(parents=True, exist_ok=True)
    recognizer, voices = Recognizer.load(), _voices()
    notify("Putting two voices and a fan in a room")
    mixture = _in_a_room([sound for _, sound in voices])
    audio = np.asarray(mixture.audio * (0.9 / np.abs(mixture.audio).max()))

    def hear(sound: np.ndarray) -> Hearing:
        return Hearing(sound, recognizer.predict(sound, SAMPLE_RATE))

    talkers = []
    for (label, sound), azimuth in zip(voices, mixture.azimuths.round().tolist(), strict=True):
        notify(f"Listening toward {azimuth:g} degrees")
        enhanced = enhance(audio, SAMPLE_RATE, ARRAY, azimuth)
        talkers.append(Talker(label, azimuth, hear(sound), hear(enhanced)))
    before, page, recording = hear(audio[0]), out / "demo.html", out / "demo-array.wav"
    command = f"serjax predict {recording} --array {ARRAY} --direction {talkers[0].azimuth:g}"
    write_audio(recording, audio, SAMPLE_RATE)
    write_text(page, render(before, talkers, audio, load_array(ARRAY), _ROOM, _MIXING, command))
    return f"{aligned_text(summary_rows(before, talkers))}\nOpen {page}"


def _voices() -> list[tuple[str, np.ndarray]]:
    """Each actor's emotion, and their clips end to end."""
    clips = [clip for clip, *_ in list_crema_d(SHIPPED / "demo").takes]
    sounds: dict[tuple[str, str], list[np.ndarray]] = {}
    for clip in clips:
        sound = resample(*read_audio(clip.path), SAMPLE_RATE)[0]
        sounds.setdefault((clip.speaker, clip.label), []).append(sound)
    return [(label, np.concatenate(parts)) for (_, label), parts in sounds.items()]


def _in_a_room(voices: list[np.ndarray]) -> Mixture:
    length = max(map(len, voices))
    fan = scipy.signal.lfilter([1], [1, -0.9], np.random.default_rng(_SEED).standard_normal(length))
    sounds = np.stack([np.pad(sound, (0, length - len(sound))) for sound in (*voices, fan)])
    room = simulate_room(_ROOM, load_array(ARRAY), (_SEED,))
    scene = Scenes(
        sounds.astype(np.float32), np.array(length, np.int32), room, np.ones((), np.float32)
    )
    mixed = mix(jax.tree.map(lambda x: x[None], scene), jax.random.key(_SEED)[None], _MIXING)
    return jax.tree.map(lambda x: np.asarray(x)[0], mixed)
