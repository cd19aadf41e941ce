"""A corpus on disk to records."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from etils import epath

from serjax.core.errors import InputError
from serjax.core.files import write_json
from serjax.core.geometry import ArraySpec, load_array
from serjax.core.pictures import FACE_RATE, MOST_FACE_RATE
from serjax.core.progress import progress_bar
from serjax.corpora import list_corpus
from serjax.corpora.listing import Listing, Skip
from serjax.preparation.clips import Loaded, Microphones, load_takes
from serjax.preparation.destination import replacing, require_replaceable
from serjax.preparation.faces import FaceReader
from serjax.preparation.summary import Copies, Summary, describe_skips
from serjax.records.index import open_records
from serjax.records.schema import REMARKS_FILE, SKIPS_FILE
from serjax.records.writer import RecordsWriter


def prepare(
    kind: str,
    source: epath.PathLike,
    out: epath.PathLike,
    *,
    pattern: str | None = None,
    array: ArraySpec | None = None,
    transcriber: str | None = None,
    faces: str = "auto",
    detector: str | None = None,
    upscaler: str | None = None,
    face_rate: float = FACE_RATE,
) -> Summary:
    """Writes a corpus's records to `out`. Earlier records there stay until the new are whole.

    Without `array`, each clip becomes the mean of its live channels; with it, its microphones.
    `transcriber` names a CTC model, which gives words to the clips that have none. The other
    keywords are the command's options for video.
    """
    source, out = Path(source).absolute(), Path(out).resolve()
    source = source.resolve() if ".." in source.parts else source
    microphones = None if array is None else Microphones(array, load_array(array))
    listing = list_corpus(kind, source, pattern)
    require_replaceable(out, source)
    if not listing.takes:
        raise _nothing_usable(kind, source, listing.skips)
    if not 0 < face_rate <= MOST_FACE_RATE:
        raise InputError(f"--face-rate {face_rate}: expected at most {MOST_FACE_RATE} a second")
    cropper = None
    if faces != "none" and any(clip.footage for take in listing.takes for clip in take):
        from serjax.systems.cropping import make_cropper  # which imports OpenCV

        cropper = make_cropper(faces, detector, upscaler, fetch=False)
    with replacing(out) as folder:
        positions = microphones.positions if microphones else None
        writer = RecordsWriter(folder, kind, positions, listing.folds, face_rate)
        reader = FaceReader(cropper, face_rate, folder) if cropper else None
        takes = load_takes(listing.takes, microphones, reader)
        if transcriber:
            from serjax.preparation.transcripts import transcribed  # which imports JAX

            takes = transcribed(takes, transcriber, positions)
        skips, remarks, written = _write(listing, takes, writer, microphones)
        duplicates = [copies for copies in written if len(copies.names) > 1]
        skips += [skip for copies in duplicates for skip in copies.skips()]
        conflicting = {number for number, copies in enumerate(written) if copies.conflicts}
        if len(conflicting) == len(written):
            raise _nothing_usable(kind, source, skips)
        write_json(folder / SKIPS_FILE, [dataclasses.asdict(skip) for skip in skips])
        if remarks:
            write_json(folder / REMARKS_FILE, [dataclasses.asdict(each) for each in remarks])
        writer.finish(without=conflicting)
    return Summary(open_records(out), source, skips, duplicates, remarks)


def _write(
    listing: Listing,
    takes: Iterable[Loaded],
    writer: RecordsWriter,
    microphones: Microphones | None,
) -> tuple[list[Skip], list[Skip], list[Copies]]:
    """Writes each distinct audio once. Returns the skips, the remarks and each example's copies."""
    skips, remarks = list(listing.skips), []
    written: dict[tuple[str, str], Copies] = {}
    with progress_bar("Preparing", len(listing.takes)) as advance:
        for loaded in takes:
            skips += loaded.skips
            remarks += loaded.remarks
            if example := loaded.example:
                # One array recording heard from two directions is two talkers' examples.
                key = (example.audio.digest, str(example.direction) if microphones else "")
                if key not in written:
                    writer.add(example)
                    written[key] = Copies([], [])
                written[key].names.append(loaded.name)
                written[key].labels.append(example.label)
            advance(1)
    return skips, remarks, list(written.values())


def _nothing_usable(kind: str, source: Path, skips: list[Skip]) -> InputError:
    details = f"\n{describe_skips(skips, source)}" if skips else ""
    return InputError(f"{source}: found no usable audio for the kind '{kind}'{details}")
