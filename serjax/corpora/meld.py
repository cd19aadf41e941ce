"""MELD (Poria et al., 2019): lines from Friends in seven emotions, with or without their clips."""

from pathlib import Path

from serjax.core.errors import InputError
from serjax.core.labels import Emotion
from serjax.corpora.fields import clean
from serjax.corpora.listing import Clip, Listing, Skip, find_files
from serjax.corpora.tables import read_table
from serjax.media.audio import AUDIO_SUFFIXES

_EMOTIONS = {
    "anger": Emotion.ANGRY,
    "disgust": Emotion.DISGUST,
    "fear": Emotion.FEARFUL,
    "joy": Emotion.HAPPY,
    "neutral": Emotion.NEUTRAL,
    "sadness": Emotion.SAD,
    "surprise": Emotion.SURPRISED,
}
_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
_COLUMNS = ("utterance", "speaker", "emotion", "dialogue_id", "utterance_id")


def list_meld(folder: Path) -> Listing:
    listing = Listing()
    tables = sorted(find_files(folder, {".csv"}, listing.skips), key=lambda x: (len(x.parts), x))
    media = _media(folder)
    for part, split in _SPLITS.items():
        name = f"{part}_sent_emo.csv"
        if not (table := next((path for path in tables if path.name.lower() == name), None)):
            raise InputError(f"{folder}: has no {name}; MELD's three tables are needed")
        for line, row in read_table(table, _COLUMNS, ()):
            text, speaker, emotion, dialogue, number = (clean(row.get(x, "")) for x in _COLUMNS)
            if emotion.lower() not in _EMOTIONS or not speaker:
                cause = f"has the unknown emotion '{emotion}'" if speaker else "has no speaker"
                listing.skips.append(Skip(f"{table}, line {line}", cause))
                continue
            stem, facts = f"dia{dialogue}_utt{number}", (speaker, _EMOTIONS[emotion.lower()].value)
            # A line whose clip is absent or unreadable still counts, by its words.
            take = [Clip(path, *facts, text, split=split) for path in media.get((part, stem), ())]
            words = Clip(table / stem, *facts, text, split=split, has_sound=False)
            listing.takes.append([*take, words])
    return listing


def _media(folder: Path) -> dict[tuple[str, str], list[Path]]:
    """Names restart in each split, so the nearest folder that names one says which it is."""
    media: dict[tuple[str, str], list[Path]] = {}
    for path in sorted(find_files(folder, AUDIO_SUFFIXES, []), reverse=True):
        folders = reversed(path.relative_to(folder).parts[:-1])
        if part := next((x for name in folders for x in _SPLITS if x in name.lower()), None):
            media.setdefault((part, path.stem), []).append(path)
    return media
