"""Whether a stage's run was made from its present config and data."""

import dataclasses
import functools
import hashlib
import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from serjax.core.errors import InputError
from serjax.core.files import write_text
from serjax.experiments.study.plan import REPLACED, Stage
from serjax.records.index import open_records
from serjax.runs.layout import CACHE, EVALUATIONS, RUN_FILE

_MARK_FILE = ".mark"
_PLACES = {
    *("data.noise", "rooms.array", "rooms.measured", "text.vectors"),
    *("video.encoder", "encoder", "init", "frontend"),
}
_NOT_READ = {CACHE, EVALUATIONS, "checkpoints", "tensorboard"}


class Marks:
    """A mark is a digest of a stage's settings, of the files it reads, and of its needs' marks."""

    def __init__(self) -> None:
        self._content = functools.cache(_content)
        self._records = functools.cache(_records)

    def of(self, stage: Stage) -> str:
        if stage.config is None:
            return self._content(stage.about.given or "")
        facts: dict[str, Any] = dict(_set_keys(stage.config))
        facts |= {
            key: self._content(str(facts[key])) for key in (facts.keys() & _PLACES) - {*stage.needs}
        }
        facts |= {key: self.of(needed) for key, needed in stage.needs.items()}
        facts |= {"data.records": self._records(facts["data.records"]), "task": stage.config.task}
        facts |= {"data.cache": None, "train.final": None}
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
            _require_idle(folder)
            if old and (folder / RUN_FILE).exists():
                shelf.mkdir(exist_ok=True)
                names = (shelf / (f"{stage.name}-{old}" + "+" * n) for n in itertools.count())
                aside = folder.rename(next(name for name in names if not name.exists()))
            elif any(folder.glob("[!.]*")):
                raise InputError(f"{folder}: holds files that no study made; choose another --out")
            elif old:  # a job that ended before it began its run
                shutil.rmtree(folder)
            if (kept := shelf / f"{stage.name}-{mark}").exists() and not folder.exists():
                kept.rename(folder)
            write_text(folder / _MARK_FILE, mark)
        return aside

    def require_current(self, stage: Stage) -> None:
        for each in (stage, *stage.needs.values()):
            if each.config and not self.is_current(each):
                raise InputError(f"{each.folder}: another job has given it other settings")


def _set_keys(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Those that are not at their default, so that a new key in a later release changes no mark."""
    for field in dataclasses.fields(config):
        if dataclasses.is_dataclass(value := getattr(config, field.name)):
            yield from _set_keys(value, f"{field.name}.")
        elif value != field.default:
            yield prefix + field.name, value


def _mark_in(folder: Path) -> str | None:
    return (folder / _MARK_FILE).read_text() if (folder / _MARK_FILE).is_file() else None


def _require_idle(folder: Path) -> None:
    for lock in (*folder.glob(".*.lock"), *folder.glob("*/.lock")):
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
