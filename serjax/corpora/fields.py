"""Rules for the speakers, labels and splits that users write, in a manifest or in folder names."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from serjax.core.errors import InputError, name_some
from serjax.corpora.listing import Listing

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def clean(text: str) -> str:
    """Makes text that looks the same compare the same: macOS stores accents decomposed."""
    return unicodedata.normalize("NFC", text).strip()


def parse_split(text: str) -> str:
    if text.lower() not in _SPLITS:
        raise InputError(f"the split is '{text}'; expected train, validation or test")
    return _SPLITS[text.lower()]


def require_disjoint_splits(listing: Listing, source: Path) -> None:
    splits = defaultdict(set)
    for clip, *_ in listing.takes:
        splits[clip.speaker].add(clip.split)
    leaks = [
        f"{speaker} ({', '.join(sorted(sides))})"
        for speaker, sides in sorted(splits.items())
        if len(sides) > 1
    ]
    if leaks:
        raise InputError(
            f"{source}: speakers in more than one split would inflate the scores: "
            f"{name_some(leaks)}. Give each speaker one split, or leave the split out to "
            "cross-validate."
        )
