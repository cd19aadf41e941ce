"""Which reference each estimate is scored against."""

from dataclasses import dataclass
from pathlib import Path

from serjax.core.errors import InputError, name_some
from serjax.core.progress import notify
from serjax.corpora.listing import Clip, list_by_name


@dataclass(frozen=True)
class FilePair:
    estimate: Path
    reference: Path | InputError | None  # the error says why none was found


def pair_files(estimate: Path, reference: Path | None) -> list[FilePair]:
    """Folders match by relative path without the suffix. One reference file serves all."""
    if reference is not None and not reference.exists():
        raise InputError(f"{reference}: no such file or folder")
    estimates = _by_stem(estimate) if estimate.is_dir() else {estimate.stem: [estimate]}
    if reference is None or not reference.is_dir():
        return [FilePair(path, reference) for paths in estimates.values() for path in paths]
    references = _by_stem(reference)
    unused = [path for stem, paths in references.items() if stem not in estimates for path in paths]
    if unused and estimate.is_dir():
        notify(f"no estimate for {name_some(unused)}")
    return [
        FilePair(path, _choose(path, references.get(stem, []), reference / stem))
        for stem, paths in estimates.items()
        for path in paths
    ]


def _choose(estimate: Path, candidates: list[Path], wanted: Path) -> Path | InputError:
    best = [path for path in candidates if path.suffix == estimate.suffix] or candidates
    if len(best) == 1:
        return best[0]
    if best:
        return InputError(f"{estimate}: its reference could be any of {name_some(best)}")
    return InputError(f"{estimate}: has no reference {wanted}.*")


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    def stem(path: Path) -> str:
        return str(path.relative_to(folder).with_suffix(""))

    def visible(path: Path) -> Clip:
        if path.name.startswith("."):
            raise InputError("is hidden")
        return Clip(path, speaker="", label="")

    listing = list_by_name(folder, visible, stem)
    if listing.skips:
        notify(f"skipped {name_some(f'{skip.name} ({skip.reason})' for skip in listing.skips)}")
    if not listing.takes:
        raise InputError(f"{folder}: holds no sound or video files")
    return {stem(take[0].path): [clip.path for clip in take] for take in listing.takes}
