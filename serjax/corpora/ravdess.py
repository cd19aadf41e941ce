"""RAVDESS (Livingstone and Russo, 2018): 24 actors, 8 emotions, two sentences."""

import dataclasses
import re
from pathlib import Path

from serjax.core.errors import InputError
from serjax.core.labels import Emotion
from serjax.corpora.listing import Clip, Listing, list_by_name

# Modality, vocal channel, emotion, intensity, statement, repetition, actor.
_NAME = re.compile(r"0[1-3]-(0[12])-(0[1-8])-0[12]-(0[12])-0[12]-(\d\d)")
_SONG = "02"
_VIDEO_ONLY = "02-"
_EMOTIONS = {
    "01": Emotion.NEUTRAL,
    "02": Emotion.CALM,
    "03": Emotion.HAPPY,
    "04": Emotion.SAD,
    "05": Emotion.ANGRY,
    "06": Emotion.FEARFUL,
    "07": Emotion.DISGUST,
    "08": Emotion.SURPRISED,
}
_STATEMENTS = {"01": "Kids are talking by the door.", "02": "Dogs are sitting by the door."}
# The test actors of EmoBox (Ma et al., 2024).
_FOLDS = (
    ("01", "11", "20", "21"),
    ("04", "10", "12", "14"),
    ("08", "09", "19", "23"),
    ("03", "05", "07", "24"),
    ("02", "15", "16", "18"),
    ("06", "13", "17", "22"),
)


def list_ravdess(folder: Path) -> Listing:
    listing = list_by_name(folder, _parse, take_of=lambda path: path.stem[3:])
    for take in listing.takes:
        take.sort(key=lambda clip: clip.path.name.startswith(_VIDEO_ONLY))
    return dataclasses.replace(listing, folds=_FOLDS)


def _parse(path: Path) -> Clip:
    match = _NAME.fullmatch(path.stem)
    if not match:
        raise InputError("is not named like RAVDESS's 03-01-06-01-02-01-12")
    channel, emotion, statement, actor = match.groups()
    if channel == _SONG:
        raise InputError("is song, not speech")
    sex = "male" if int(actor) % 2 else "female"
    return Clip(path, actor, _EMOTIONS[emotion].value, _STATEMENTS[statement], sex)
