"""IEMOCAP (Busso et al., 2008): five sessions of two actors, in its usual four classes."""

import re
from collections.abc import Iterator
from pathlib import Path

from serjax.core.errors import InputError
from serjax.core.labels import Emotion
from serjax.corpora.listing import Clip, Listing, Skip, find_files, list_by_name

_EMOTIONS = {
    "ang": Emotion.ANGRY,
    "exc": Emotion.HAPPY,
    "hap": Emotion.HAPPY,
    "neu": Emotion.NEUTRAL,
    "sad": Emotion.SAD,
}
_SEXES = {"F": "female", "M": "male"}
_DIALOG = re.compile(r"Ses\d\d[FM]_(impro|script)\d\d[ab]?(_\d[ab]?)?")
# The letter after the session is who wore the markers. The last one is who speaks.
_TURN = re.compile(r"(Ses\d\d)[FM]_\w+_([FM])\d{3}")
_LABEL_LINE = re.compile(r"^\[[\d. -]+\]\s+(Ses\w+)\s+(\w+)", re.MULTILINE)
_TEXT_LINE = re.compile(r"^(Ses\w+) \[[\d.-]+\]:(.*)", re.MULTILINE)


def list_iemocap(folder: Path) -> Listing:
    tables = [path for path in find_files(folder, {".txt"}, []) if _DIALOG.fullmatch(path.stem)]
    codes = dict(_lines(tables, "EmoEvaluation", _LABEL_LINE))
    texts = dict(_lines(tables, "transcriptions", _TEXT_LINE))
    if not codes:
        raise InputError(f"{folder}: has no labels, which IEMOCAP keeps in dialog/EmoEvaluation")

    def parse(path: Path) -> Clip | None:
        if _DIALOG.fullmatch(path.stem):
            return None
        if not (turn := _TURN.fullmatch(path.stem)):
            raise InputError("is not named like IEMOCAP's Ses01F_impro01_M000")
        if (code := codes.get(path.stem)) not in _EMOTIONS:
            raise InputError(
                f"is '{code}', not one of the four classes" if code else "has no label"
            )
        session, letter = turn.groups()
        label, text = _EMOTIONS[code].value, texts.get(path.stem, "").strip()
        return Clip(path, session + letter, label, text, _SEXES[letter])

    listing = list_by_name(folder, parse, take_of=lambda path: path.stem)
    clips = {clip.path.stem: clip for clip, *_ in listing.takes}
    absent = (turn for turn, code in codes.items() if code in _EMOTIONS and turn not in clips)
    listing.skips += (Skip(turn, "has a label but no sound file") for turn in absent)
    speakers = sorted({clip.speaker for clip in clips.values()})
    sessions = sorted({speaker[:-1] for speaker in speakers})
    if len(sessions) > 1:
        listing.folds = tuple(tuple(x for x in speakers if x[:-1] == each) for each in sessions)
    return listing


def _lines(tables: list[Path], folder: str, line: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    for path in tables:
        if path.parent.name == folder:
            yield from line.findall(path.read_text(encoding="utf-8-sig", errors="replace"))
