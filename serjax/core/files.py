"""Atomic writes, and versioned JSON documents."""

import contextlib
import json
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etils import epath

from serjax.core.errors import InputError

LFS_STUB = b"version https://git-lfs"  # starts a file that Git LFS has not fetched


@contextlib.contextmanager
def blaming(path: epath.PathLike) -> Iterator[None]:
    """Names the file in an error that names none, as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.strerror and not error.filename:
            error.filename = str(path)
        raise


@contextlib.contextmanager
def atomic(path: epath.PathLike) -> Iterator[epath.Path]:
    """Yields a hidden name beside `path`; the file or folder made there then takes its place.

    The hidden name keeps the suffix, since encoders choose their format by it. A folder can
    only take a name that is free.
    """
    target = epath.Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.parent / f".partial-{uuid.uuid4().hex[:8]}{target.suffix}"
    try:
        with blaming(target):
            yield partial
        partial.replace(target)
    finally:
        if partial.is_dir():
            partial.rmtree()
        else:
            partial.unlink(missing_ok=True)


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder}: exists; choose a new or empty folder")


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """`atomic` for a folder that may exist. Then its entries appear at the end, files last."""
    if not folder.exists():
        with atomic(folder) as partial:
            partial.mkdir()
            yield Path(partial)
        return
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch, blaming(folder):
        yield Path(scratch)
        for entry in sorted(Path(scratch).iterdir(), key=lambda each: (each.is_file(), each)):
            entry.rename(folder / entry.name)


def write_text(path: epath.PathLike, text: str) -> None:
    """Bytes of a file name that are not UTF-8 are spelt out."""
    with atomic(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def write_json(path: epath.PathLike, document: Any) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_json(path: epath.PathLike) -> dict[str, Any]:
    try:
        document = json.loads(epath.Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a JSON object")
    return document


def read_versioned(path: epath.PathLike, version: int) -> dict[str, Any]:
    """A JSON document whose `format_version` this release can read."""
    document = read_json(path)
    found = document.get("format_version")
    if found != version:
        raise InputError(
            f"{path}: format version {found}, but this serjax reads version {version}. "
            "If a newer serjax wrote it, upgrade."
        )
    return document
