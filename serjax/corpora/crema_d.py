"""CREMA-D (Cao et al., 2014): 91 actors, 6 emotions, twelve sentences."""

import re
from pathlib import Path

from serjax.core.errors import InputError
from serjax.core.labels import Emotion
from serjax.corpora.listing import Clip, Listing, list_by_name

_EMOTIONS = {
    "ANG": Emotion.ANGRY,
    "DIS": Emotion.DISGUST,
    "FEA": Emotion.FEARFUL,
    "HAP": Emotion.HAPPY,
    "NEU": Emotion.NEUTRAL,
    "SAD": Emotion.SAD,
}
_SENTENCES = {
    "DFA": "Don't forget a jacket.",
    "IEO": "It's eleven o'clock.",
    "IOM": "I'm on my way to the meeting.",
    "ITH": "I think I have a doctor's appointment.",
    "ITS": "I think I've seen this before.",
    "IWL": "I would like a new alarm clock.",
    "IWW": "I wonder what this is about.",
    "MTI": "Maybe tomorrow it will be cold.",
    "TAI": "The airplane is almost full.",
    "TIE": "That is exactly what happened.",
    "TSI": "The surface is slick.",
    "WSI": "We'll stop in a couple of minutes.",
}
# Of actors 1001 to 1091, as in the corpus's VideoDemographics.csv, which copies often lack.
_WOMEN = (
    *(2, 3, 4, 6, 7, 8, 9, 10, 12, 13, 18, 20, 21, 24, 25, 28, 29, 30, 37, 43, 46, 47),
    *(49, 52, 53, 54, 55, 56, 58, 60, 61, 63, 72, 73, 74, 75, 76, 78, 79, 82, 84, 89, 91),
)
_SEXES = {str(1000 + number): "female" if number in _WOMEN else "male" for number in range(1, 92)}
_NAME = re.compile(rf"(\d{{4}})_({'|'.join(_SENTENCES)})_({'|'.join(_EMOTIONS)})_(?:LO|MD|HI|XX)")


def list_crema_d(folder: Path) -> Listing:
    return list_by_name(folder, _parse, take_of=lambda path: path.stem.upper())


def _parse(path: Path) -> Clip:
    match = _NAME.fullmatch(path.stem.upper())
    if not match:
        raise InputError("is not named like CREMA-D's 1001_DFA_ANG_XX")
    actor, sentence, emotion = match.groups()
    return Clip(path, actor, _EMOTIONS[emotion].value, _SENTENCES[sentence], _SEXES.get(actor, ""))
