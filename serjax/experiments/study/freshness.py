"""Whether a stage's run was made from its present config and data."""

import functools
import hashlib
import json
from pathlib import Path

import filelock

from serjax.core.config import to_plain
from serjax.core.errors import InputError
from serjax.core.files import write_text
from serjax.experiments.study.plan import REPLACED, Stage
from serjax.records.index import open_records
from serjax.runs.layout import CACHE, EVALUATIONS, RUN_FILE

_MARK_FILE = ".mark"
_PLACES = (
    *(("data", "noise"), ("rooms", "array"), ("rooms", "measured"), ("text", "vectors")),
    *(("video", "encoder"), (None, "encoder"), (None, "init"), (None, "frontend")),
)
_NOT_READ = {CACHE, EVALUATIONS, "checkpoints", "tensorboard"}


class Marks:
    """A mark is a digest of a stage's settings, of the files it reads, and of its needs' marks."""

    def __init__(self) -> None:
        self._content = functools.cache(_content)
        self._records = functools.cache(_records)

    def of(self, stage: Stage) -> str:
        if stage.config is None:
            return self._content(stage.about.given or "")
        facts = to_plain(stage.config) | {key: self.of(x) for key, x in stage.needs.items()}
        facts["data"]["records"] = self._records(facts["data"]["records"])
        del facts["data"]["cache"], facts["train"]["final"]
        for section, key in _PLACES:
            holder = facts.get(section, {}) if section else facts
            if holder.get(key) and not (section is None and key in stage.needs):
                holder[key] = self._content(holder[key])
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]

    def is_current(self, stage: Stage) -> bool:
        return stage.config is not None and _mark_in(stage.folder) == self.of(stage)

    def make_room(self, stage: Stage) -> Path | None:
        """Sets a run of other settings aside, and says where. One of these comes back."""
        folder, mark = stage.folder, self.of(stage)
        shelf, aside = folder.parent / REPLACED, None
        with filelock.FileLock(folder.parent / ".lock"):
            if (old := _mark_in(folder)) == mark:
                return None
            if old and (folder / RUN_FILE).exists():
                _require_idle(folder)
                shelf.mkdir(exist_ok=True)
                aside = folder.rename(shelf / f"{stage.name}-{old}")
            elif any(folder.glob("[!.]*")):
                raise InputError(f"{folder}: holds files that no study made; choose another --out")
            if (kept := shelf / f"{stage.name}-{mark}").exists() and not folder.exists():
                kept.rename(folder)
            write_text(folder / _MARK_FILE, mark)
        return aside


def _mark_in(folder: Path) -> str | None:
    return (folder / _MARK_FILE).read_text() if (folder / _MARK_FILE).is_file() else None


def _require_idle(folder: Path) -> None:
    for lock in folder.glob("*/.lock"):
        try:
            with filelock.FileLock(lock, blocking=False):
                pass
        except filelock.Timeout:
            raise InputError(f"{folder}: another job is training it with other settings") from None


def _records(path: str) -> list[str]:
    records = open_records(Path(path).expanduser())
    return [records.fingerprint, *(reel.fingerprint for reel in records.reels.values())]


def _content(name: str) -> str:
    """Of a file or a folder. A preset, or a model on the hub, is its name."""
    home, hashed = Path(name).expanduser(), hashlib.sha256()
    if not home.exists():
        return name
    for path in sorted(home.rglob("[!.]*")) if home.is_dir() else [home]:
        inner = path.relative_to(home)
        if path.is_file() and not any(x in _NOT_READ or x[0] == "." for x in inner.parts):
            with path.open("rb") as file:
                hashed.update(bytes(inner) + hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()
