"""Published word vectors, converted once and then memory-mapped."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np
from jaxtyping import Float16

from serjax.core.errors import InputError
from serjax.core.files import atomic, write_text
from serjax.core.machine import cache_home
from serjax.core.progress import notify
from serjax.text.tokens import plain
from serjax.text.vector_files import Entries, download_vectors, read_vectors

_VERSION = 1
_GENSIM_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")  # as glove-wiki-gigaword-300


class Vectors(NamedTuple):
    words: list[str]  # in lower case and in the file's order, which has the commonest first
    table: Float16[np.ndarray, "words width"]


def load_vectors(name_or_file: str) -> Vectors:
    path = Path(name_or_file).expanduser()
    is_name = not path.exists() and _GENSIM_NAME.fullmatch(name_or_file)
    if not is_name and not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
    source = [name_or_file] if is_name else [path.resolve(), *_stamp(path)]
    folder = (
        cache_home() / "vectors" / hashlib.sha256(repr([_VERSION, source]).encode()).hexdigest()
    )
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            entries = download_vectors(name_or_file) if is_name else read_vectors(path)
            _convert(entries, folder, name_or_file)
    words = (folder / "words.txt").read_bytes().decode().split("\n")
    return Vectors(words, np.memmap(folder / "table.bin", np.float16, "r").reshape(len(words), -1))


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _convert(entries: Entries, folder: Path, name: str) -> None:
    """Of spellings that differ only in case, the commonest is kept."""
    notify(f"Converting {name}. This happens once.")
    words: dict[str, None] = {}
    with atomic(folder) as partial:
        partial.mkdir()
        with (partial / "table.bin").open("wb") as table:
            for spelling, vector in entries:
                if (word := plain(spelling)) in words or "\n" in word:
                    continue
                if not np.abs(vector).max() <= np.finfo(np.float16).max:
                    raise InputError(f"{name}: the vector of '{spelling}' is not finite")
                words[word] = None
                table.write(vector.astype(np.float16).tobytes())
        if not words:
            raise InputError(f"{name}: holds no word vectors")
        write_text(partial / "words.txt", "\n".join(words))
