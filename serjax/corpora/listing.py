"""What every corpus reader returns, and the walk that finds clips by their file names."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from serjax.core.errors import InputError
from serjax.media.audio import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from serjax.media.video import Footage


@dataclass(frozen=True)
class Clip:
    """One labelled stretch of speech. `start` and `end` are seconds, and `direction` degrees."""

    path: Path
    speaker: str
    label: str
    text: str = ""
    sex: str = ""
    split: str = ""
    direction: float | None = None
    start: float | None = None
    end: float | None = None
    conditions: Mapping[str, float] = field(default_factory=dict)  # of a mixture, for reports
    has_sound: bool = True  # if not, it is its text alone, and `path` only names it
    video: Footage | None = None  # if it lies in another file

    @property
    def footage(self) -> Footage | None:
        is_video = self.has_sound and self.path.suffix.lower() in VIDEO_SUFFIXES
        return self.video or (Footage(self.path, self.start, self.end) if is_video else None)

    @property
    def name(self) -> str:
        """The path, with the span if this is part of a file."""
        if self.start is None and self.end is None:
            return str(self.path)
        return f"{self.path} [{self.start or 0} s to {f'{self.end} s' if self.end else 'the end'}]"


@dataclass(frozen=True)
class Skip:
    name: str
    reason: str


@dataclass
class Listing:
    """A take is one performance, as the clips that hold it; the first that reads is used,
    for the sound and for the faces.

    `folds` has the published test speakers of each fold.
    """

    takes: list[list[Clip]] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    folds: tuple[tuple[str, ...], ...] | None = None


def list_by_name(
    folder: Path, parse: Callable[[Path], Clip | None], take_of: Callable[[Path], str]
) -> Listing:
    """Lists the media under a folder, at any depth, in an order that only their names decide.

    `parse` raises an InputError with the reason to skip a file, or gives None for one that is not
    worth a mention. Files with the same `take_of` are one take.
    """
    listing = Listing()
    takes: dict[str, list[Clip]] = {}
    for path in sorted(find_files(folder, AUDIO_SUFFIXES, listing.skips), key=_preference):
        try:
            if path.name.startswith("._"):
                raise InputError("is a macOS resource fork, not audio")
            if clip := parse(path):
                takes.setdefault(take_of(path), []).append(clip)
        except InputError as error:
            listing.skips.append(Skip(str(path), str(error)))
    listing.takes = [takes[take] for take in sorted(takes)]
    return listing


def _preference(path: Path) -> tuple[bool, bool, str]:
    """Lossless audio, then other audio, then video."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES, suffix not in (".wav", ".flac"), str(path)


def find_files(folder: Path, suffixes: Collection[str], skips: list[Skip]) -> list[Path]:
    """Follows links, since corpora are often assembled from them, but not round a loop."""
    if not folder.is_dir():
        raise InputError(f"{folder}: expected a folder")

    def skip_folder(error: OSError) -> None:
        skips.append(Skip(error.filename, error.strerror or "cannot be listed"))

    files: list[Path] = []
    visited = set()
    for parent, children, names in os.walk(folder, onerror=skip_folder, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(child for child in children if not child.startswith("."))
        paths = (here / name for name in names)
        files += (path for path in paths if path.suffix.lower() in suffixes)
    return files
