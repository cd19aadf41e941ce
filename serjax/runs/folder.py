"""A run's folder: what it was started with, and which job is working on which part."""

import contextlib
import dataclasses
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import yaml

from serjax.core.config import differences
from serjax.core.errors import InputError
from serjax.core.files import read_versioned, write_json, write_text
from serjax.runs.layout import CONFIG_FILE, FORMAT_VERSION, MODEL_FILE, RUN_FILE

Plain = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path

    def description(self) -> dict[str, Any]:
        if not (self.folder / RUN_FILE).is_file():
            raise InputError(f"{self.folder}: is not a run; `serjax train` makes runs")
        return read_versioned(self.folder / RUN_FILE, FORMAT_VERSION)

    def start(
        self,
        config: Plain,
        identity: Plain,
        with_defaults: Callable[[Plain], Plain],
        **notes: Any,
    ) -> None:
        """Makes the run, or checks that it was made with the same `identity`.

        `with_defaults` adds to a stored config the keys that are newer than it.
        """
        names = [entry.name for entry in self.folder.glob("*")]
        if RUN_FILE not in names and any(not name.startswith(".") for name in names):
            raise InputError(f"{self.folder}: holds other files; choose a new or empty folder")
        with self.exclusive():
            if changes := self._changes(config, identity, with_defaults):
                listed = "; ".join(textwrap.shorten(change, 240) for change in changes)
                raise InputError(
                    f"{self.folder}: was started with other settings: {listed}. "
                    "Choose another --out"
                )
            description = {"config": config, "identity": identity, **notes}
            write_json(self.folder / RUN_FILE, {"format_version": FORMAT_VERSION, **description})
            write_text(
                self.folder / CONFIG_FILE,
                yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
            )

    def _changes(
        self, config: Plain, identity: Plain, with_defaults: Callable[[Plain], Plain]
    ) -> list[str]:
        if not (self.folder / RUN_FILE).exists():
            return []
        stored = self.description()
        before = stored["identity"]
        if stored["config"]["task"] == config["task"]:
            before = _completed(before, identity, with_defaults(stored["config"]))
        # A job on one fold may not have known what another fold starts from.
        newly_known = {name: fact for name, fact in identity.items() if name.endswith("digest")}
        return list(differences(newly_known | before, identity))

    def finished(self, part: str) -> bool:
        return (self.folder / part / MODEL_FILE).is_file()

    def exclusive(self) -> filelock.BaseFileLock:
        """Waits for any other job that is writing the files which all jobs share."""
        return filelock.FileLock(self.folder / ".lock")

    @contextlib.contextmanager
    def claim(self, part: str) -> Iterator[Path]:
        """The part's folder, for this job alone. The system frees the lock of a killed job."""
        lock = filelock.FileLock(self.folder / part / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise BusyError(f"{self.folder / part}: another job is training it") from None
        try:
            yield self.folder / part
        finally:
            lock.release()


def _completed(old: Any, new: Any, defaults: Any) -> Any:
    """`old` with the default of each key that only `new` has."""
    if not all(isinstance(each, dict) for each in (old, new, defaults)):
        return old
    shared = [name for name in new if name in defaults]
    return old | {x: _completed(old.get(x, defaults[x]), new[x], defaults[x]) for x in shared}


class BusyError(InputError):
    """Another live job holds this part of the run."""
