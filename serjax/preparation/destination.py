"""Puts new records in place of old ones, and of nothing else."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from serjax.core.errors import InputError, name_some
from serjax.records.schema import HEADER_FILE, INDEX_FILE, SHARD_PREFIX, is_records_file


def require_replaceable(out: Path, source: Path) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out}: is a file; records need a folder")
    if source.resolve().is_relative_to(out):
        raise InputError(f"{out}: holds the corpus itself; choose a new folder for the records")
    names = sorted(path.name for path in out.iterdir() if path.name != ".DS_Store")
    # Records with a file missing are still ours to replace, but one stray `records.json` is not.
    has_records = {HEADER_FILE, INDEX_FILE} <= {*names} or any(out.glob(f"{SHARD_PREFIX}*"))
    foreign = [name for name in names if not (has_records and is_records_file(name))]
    if foreign:
        raise InputError(
            f"{out}: is not empty, and holds more than serjax records ({name_some(foreign, 4)}); "
            "choose a new folder"
        )


@contextlib.contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `out` if all goes well.

    The work folders have fixed names, under a lock, so that each call clears up after a killed
    one instead of leaving gigabytes hidden.
    """
    new, old, lock = (out.with_name(f".{out.name}.{role}") for role in ("new", "old", "lock"))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock, blocking=False):
            try:
                _tidy(out, new, old)
                new.mkdir()
                yield new
                if out.exists():
                    out.rename(old)
                new.rename(out)
            finally:
                _tidy(out, new, old)
                lock.unlink(missing_ok=True)
    except filelock.Timeout as error:
        raise InputError(f"{out}: another `serjax prepare` is writing here") from error
    except OSError as error:
        raise InputError(f"{out}: cannot write the records ({error.strerror})") from error


def _tidy(out: Path, new: Path, old: Path) -> None:
    if old.exists() and not out.exists():
        old.rename(out)
    for folder in (new, old):
        shutil.rmtree(folder, ignore_errors=True)
