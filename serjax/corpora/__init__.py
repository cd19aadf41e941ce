"""One listing of clips from any corpus. To add a kind, write a reader and name it in `CORPORA`."""

from collections.abc import Callable
from pathlib import Path

from serjax.core.errors import InputError, look_up
from serjax.corpora.crema_d import list_crema_d
from serjax.corpora.emodb import list_emodb
from serjax.corpora.folder import list_folder
from serjax.corpora.iemocap import list_iemocap
from serjax.corpora.listing import Listing
from serjax.corpora.manifest import list_manifest
from serjax.corpora.meld import list_meld
from serjax.corpora.msp_face import list_msp_face
from serjax.corpora.ravdess import list_ravdess

CORPORA: dict[str, Callable[[Path], Listing]] = {
    "ravdess": list_ravdess,
    "crema-d": list_crema_d,
    "emodb": list_emodb,
    "iemocap": list_iemocap,
    "msp-face": list_msp_face,
    "meld": list_meld,
    "manifest": list_manifest,
    "folder": list_folder,
}


def list_corpus(kind: str, source: Path, pattern: str | None = None) -> Listing:
    """The corpus's clips, from names and tables alone: no audio is opened."""
    reader = look_up(CORPORA, kind, "kind of corpus")
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if pattern is None:
        return reader(source)
    if reader is not list_folder:
        raise InputError(f"a pattern applies to the kind 'folder', not to '{kind}'")
    return list_folder(source, pattern)
