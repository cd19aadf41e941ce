"""The Berlin EmoDB (Burkhardt et al., 2005): 10 actors, 7 emotions, ten German sentences."""

import re
from pathlib import Path

from serjax.core.errors import InputError
from serjax.core.labels import Emotion
from serjax.corpora.listing import Clip, Listing, list_by_name

# The initials are German: Wut, Langeweile, Ekel, Angst, Freude, Trauer.
_EMOTIONS = {
    "W": Emotion.ANGRY,
    "L": Emotion.BORED,
    "E": Emotion.DISGUST,
    "A": Emotion.FEARFUL,
    "F": Emotion.HAPPY,
    "T": Emotion.SAD,
    "N": Emotion.NEUTRAL,
}
_SENTENCES = {
    "a01": "Der Lappen liegt auf dem Eisschrank.",
    "a02": "Das will sie am Mittwoch abgeben.",
    "a04": "Heute abend könnte ich es ihm sagen.",
    "a05": "Das schwarze Stück Papier befindet sich da oben neben dem Holzstück.",
    "a07": "In sieben Stunden wird es soweit sein.",
    "b01": "Was sind denn das für Tüten, die da unter dem Tisch stehen?",
    "b02": "Sie haben es gerade hochgetragen und jetzt gehen sie wieder runter.",
    "b03": "An den Wochenenden bin ich jetzt immer nach Hause gefahren und habe Agnes besucht.",
    "b09": "Ich will das eben wegbringen und dann mit Karl was trinken gehen.",
    "b10": "Die wird auf dem Platz sein, wo wir sie immer hinlegen.",
}
_SEXES = dict.fromkeys(("03", "10", "11", "12", "15"), "male") | dict.fromkeys(
    ("08", "09", "13", "14", "16"), "female"
)
_NAME = re.compile(rf"(\d\d)([ab]\d\d)([{''.join(_EMOTIONS)}])[a-z]")


def list_emodb(folder: Path) -> Listing:
    return list_by_name(folder, _parse, take_of=lambda path: path.stem)


def _parse(path: Path) -> Clip:
    match = _NAME.fullmatch(path.stem)
    if not match:
        raise InputError("is not named like EmoDB's 03a01Fa")
    actor, sentence, emotion = match.groups()
    label = _EMOTIONS[emotion].value
    return Clip(path, actor, label, _SENTENCES.get(sentence, ""), _SEXES.get(actor, ""))
