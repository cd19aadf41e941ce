"""Any folder whose paths spell out the speaker and the label."""

import re
from pathlib import Path

from serjax.core.errors import InputError, suggest
from serjax.corpora.fields import clean, parse_split, require_disjoint_splits
from serjax.corpora.listing import Clip, Listing, list_by_name
from serjax.media.audio import AUDIO_SUFFIXES

UNLABELLED = "unlabelled"  # for adapting an encoder, or training an enhancer

_FIELDS = ("speaker", "label", "split")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*?", "?": "[^/]"}


def list_folder(folder: Path, pattern: str = "{speaker}/{label}/*") -> Listing:
    """`pattern` describes each file's path below the folder, with or without its suffix."""
    expression = _compile(pattern)
    has_suffix = Path(pattern).suffix.lower() in AUDIO_SUFFIXES

    def parse(path: Path) -> Clip:
        relative = (path if has_suffix else path.with_suffix("")).relative_to(folder)
        match = expression.fullmatch(clean(relative.as_posix()))
        if not match:
            raise InputError(f"does not match the pattern {pattern}")
        split = parse_split(match["split"]) if "split" in expression.groupindex else ""
        return Clip(path, match["speaker"], match.groupdict().get("label", UNLABELLED), split=split)

    listing = list_by_name(folder, parse, take_of=lambda path: str(path.with_suffix("")))
    require_disjoint_splits(listing, folder)
    return listing


def _compile(pattern: str) -> re.Pattern[str]:
    parts, named = [], set()
    for token in re.split(r"(\{[^{}]*\}|\*\*/|[*?])", clean(pattern).removesuffix(".*")):
        if not (token.startswith("{") and token.endswith("}")):
            parts.append(_WILDCARDS.get(token, re.escape(token)))
            continue
        name = token[1:-1].lower()
        if name not in _FIELDS:
            raise InputError(f"pattern {pattern}: unknown field {token}. {suggest(name, _FIELDS)}")
        parts.append(f"(?P={name})" if name in named else f"(?P<{name}>[^/]+?)")
        named.add(name)
    if "speaker" not in named:
        raise InputError(
            f"pattern {pattern}: needs {{speaker}}, as in "
            "{label}/{speaker}_*. Speakers are never guessed, since tests must hold them out."
        )
    return re.compile("".join(parts), re.IGNORECASE)
