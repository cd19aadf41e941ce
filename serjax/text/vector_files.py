"""Reads GloVe, word2vec and fastText vectors.

gensim has no build for Python 3.14, so only what it alone can do is left to it.
"""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from jaxtyping import Float

from serjax.core.errors import InputError
from serjax.core.files import LFS_STUB

Entries = Iterator[tuple[str, Float[np.ndarray, " width"]]]

_GZIP, _ZIP, _FASTTEXT = b"\x1f\x8b", b"PK\x03\x04", (793712314).to_bytes(4, "little")
_LONGEST_LINE = 1 << 20


def read_vectors(path: Path) -> Entries:
    """Each word and its vector, in the file's order. Its content decides the format."""
    with path.open("rb") as start:
        opener: Any = gzip.open if start.read(2) == _GZIP else open
    try:
        with opener(path, "rb") as file:
            yield from _read(file, path)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: is damaged or cut short ({error})") from error


def download_vectors(name: str) -> Entries:
    downloader = _gensim(
        f"{name}: is no file. Download the vectors and set text.vectors=FILE; getting them by name"
    ).downloader
    try:
        found = downloader.load(name)
    except ValueError as error:
        raise InputError(f"{name}: is no file, and gensim could not get it: {error}") from error
    if not hasattr(found, "index_to_key"):
        raise InputError(f"{name}: names a corpus in gensim-data, not word vectors")
    return zip(found.index_to_key, found.vectors, strict=True)


def _read(file: IO[bytes], path: Path) -> Entries:
    start = file.read(4096)
    if start.startswith(_FASTTEXT):
        gensim = _gensim(f"{path}: is a whole fastText model. Give its .vec file; reading this")
        found = gensim.models.fasttext.load_facebook_vectors(str(path))
        return zip(found.index_to_key, found.vectors, strict=True)
    if start.startswith((_ZIP, LFS_STUB)):
        cause = "a zip archive; unpack it" if start.startswith(_ZIP) else "a Git LFS stub"
        raise InputError(f"{path}: is {cause}")
    file.seek(3 * start.startswith(b"\xef\xbb\xbf"))
    position, header = file.tell(), file.readline(_LONGEST_LINE).split()
    if len(header) != 2 or not all(map(bytes.isdigit, header)):  # GloVe has none
        file.seek(position)
        return _text_entries(file, path, len(header) - 1, None)
    count, width = map(int, header)
    position, first = file.tell(), file.readline(_LONGEST_LINE)
    file.seek(position)
    numbers = first.partition(b" ")[2]
    if len(numbers.split()) == width and numbers.isascii():
        return _text_entries(file, path, width, count)
    return _binary_entries(file, path, width, count)


def _text_entries(file: IO[bytes], path: Path, width: int, count: int | None) -> Entries:
    found = 0
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1 + bool(count)):
        if not (cells := line.split()):
            continue
        try:
            if width < 1 or len(cells) <= width:
                raise ValueError
            vector = np.array(cells[-width:], np.float32)
        except ValueError:
            expected = f"a word and {width} numbers" if width > 0 else "a word and its numbers"
            raise InputError(f"{path}, line {number}: expected {expected}") from None
        # A few of GloVe's words hold spaces.
        yield b" ".join(cells[:-width]).decode(errors="replace"), vector
        found += 1
    if count and found < count:
        raise EOFError(f"it has {found} of {count} words")


def _binary_entries(file: IO[bytes], path: Path, width: int, count: int) -> Entries:
    if not 0 < width <= _LONGEST_LINE:
        raise InputError(f"{path}: its header gives vectors of {width} numbers")
    for found in range(count):
        word = bytearray()
        while (letter := file.read(1)) not in (b" ", b""):
            word += letter
        if len(values := file.read(4 * width)) < 4 * width:
            raise EOFError(f"it has {found} of {count} words")
        yield word.strip().decode(errors="replace"), np.frombuffer(values, "<f4")


def _gensim(purpose: str) -> Any:
    try:
        import gensim.downloader
    except ImportError as error:
        raise InputError(f"{purpose} needs gensim, which is not installed") from error
    return gensim
