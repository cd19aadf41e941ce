"""MSP-FACE (Vidal et al., 2020): segments of online videos, in its authors' five classes."""

from pathlib import Path
from typing import Any

from serjax.core.errors import InputError
from serjax.core.files import read_json
from serjax.core.labels import Emotion
from serjax.corpora.fields import parse_split
from serjax.corpora.listing import Clip, Listing, Skip, find_files, list_by_name

_EMOTIONS = {
    "A": Emotion.ANGRY,
    "D": Emotion.DISGUST,
    "H": Emotion.HAPPY,
    "N": Emotion.NEUTRAL,
    "S": Emotion.SAD,
}
_LABEL_FILES = ("label_consensus.json", "labels_concensus.json")  # the authors use both spellings
_FIELDS = ("EmoClass_Major", "SpkrID", "Gender", "Split_Set")


def list_msp_face(folder: Path) -> Listing:
    tables = [path for path in find_files(folder, {".json"}, []) if path.name in _LABEL_FILES]
    if not tables:
        raise InputError(f"{folder}: has no {_LABEL_FILES[0]}; copy MSP-FACE's Labels into it")
    table = min(tables)
    rows = {Path(name).stem: _row(table, name, entry) for name, entry in read_json(table).items()}

    def parse(path: Path) -> Clip:
        if path.stem not in rows:
            raise InputError(f"is not in {table.name}")
        code, speaker, sex, split = rows[path.stem]
        if code not in _EMOTIONS:
            raise InputError(f"is '{code}', not one of the five classes")
        return Clip(path, speaker, _EMOTIONS[code].value, sex=sex.lower(), split=split)

    listing = list_by_name(folder, parse, take_of=lambda path: path.stem)
    found = {clip.path.stem for clip, *_ in listing.takes}
    absent = (name for name, (code, *_) in rows.items() if code in _EMOTIONS and name not in found)
    listing.skips += (Skip(name, "has a label but no sound file") for name in absent)
    return listing


def _row(table: Path, name: str, entry: Any) -> tuple[str, str, str, str]:
    try:
        code, speaker, sex, split = (str(entry[0][field]) for field in _FIELDS)
        return code, speaker, sex, parse_split(split)
    except (LookupError, TypeError) as error:
        raise InputError(
            f"{table}: {name} needs a list of one with {', '.join(_FIELDS)}"
        ) from error
    except InputError as error:
        raise InputError(f"{table}: {name}: {error}") from error
