"""IEMOCAP (Busso et al., 2008): five sessions of two actors, in its usual four classes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from serjax.core.errors import InputError
from serjax.core.labels import Emotion
from serjax.corpora.listing import Clip, Listing, Skip, find_files, list_by_name
from serjax.media.video import Footage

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
_TURN = re.compile(r"(Ses\d\d)([FM])_\w+_([FM])\d{3}")
_LABEL_LINE = re.compile(r"^\[[\d. -]+\]\s+(Ses\w+)\s+(\w+)", re.MULTILINE)
_TIMES_LINE = re.compile(r"^\[ *(\d+\.?\d*) *- *(\d+\.?\d*) *\]\s+(Ses\w+)", re.MULTILINE)
# A video is two letterboxed pictures, with the wearer of the markers on the left.
_LEFT, _RIGHT = (0, 112 / 480, 0.5, 368 / 480), (0.5, 112 / 480, 1, 368 / 480)
_TEXT_LINE = re.compile(r"^(Ses\w+) \[[\d.-]+\]:(.*)", re.MULTILINE)


def list_iemocap(folder: Path) -> Listing:
    tables = [path for path in find_files(folder, {".txt"}, []) if _DIALOG.fullmatch(path.stem)]
    codes = dict(_lines(tables, "EmoEvaluation", _LABEL_LINE))
    texts = dict(_lines(tables, "transcriptions", _TEXT_LINE))
    times = {turn: span for *span, turn in _lines(tables, "EmoEvaluation", _TIMES_LINE)}
    videos = {path.stem: path for path in sorted(find_files(folder, {".avi", ".mp4"}, []))}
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
        session, wearer, letter = turn.groups()
        label, text = _EMOTIONS[code].value, texts.get(path.stem, "").strip()
        video, footage = videos.get(path.stem.rpartition("_")[0]), None
        if video and path.stem in times:
            start, end = map(float, times[path.stem])
            footage = Footage(video, start, end, _LEFT if letter == wearer else _RIGHT)
        return Clip(path, session + letter, label, text, _SEXES[letter], video=footage)

    listing = list_by_name(folder, parse, take_of=lambda path: path.stem)
    clips = {clip.path.stem: clip for clip, *_ in listing.takes}
    absent = (turn for turn, code in codes.items() if code in _EMOTIONS and turn not in clips)
    listing.skips += (Skip(turn, "has a label but no sound file") for turn in absent)
    speakers = sorted({clip.speaker for clip in clips.values()})
    sessions = sorted({speaker[:-1] for speaker in speakers})
    if len(sessions) > 1:
        listing.folds = tuple(tuple(x for x in speakers if x[:-1] == each) for each in sessions)
    return listing


def _lines(tables: list[Path], folder: str, line: re.Pattern[str]) -> Iterator[Any]:
    for path in tables:
        if path.parent.name == folder:
            yield from line.findall(path.read_text(encoding="utf-8-sig", errors="replace"))
