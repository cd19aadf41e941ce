"""`serjax enhance`: recordings in, one sound file each out."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from serjax.core.errors import InputError
from serjax.inference.each_recording import for_each_recording
from serjax.inference.enhancer import Enhancer
from serjax.inference.whole_pieces import Mono
from serjax.media.audio import AUDIO_SUFFIXES, create_audio
from serjax.media.recording import Recording, Stream


def enhance_recordings(
    recordings: Sequence[Recording], out: Path, enhancer: Enhancer
) -> list[Path | InputError]:
    """For each recording, the file that was written, or why none was."""
    targets = dict(zip(recordings, _targets(recordings, out), strict=True))

    def write(recording: Recording, stream: Stream) -> Path:
        return write_blocks(targets[recording], enhancer(stream), stream.rate)

    return for_each_recording("Enhancing", recordings, write)


def write_blocks(path: Path, blocks: Iterable[Mono], rate: int, live: bool = False) -> Path:
    """A `live` stream cannot be read again, so what came before an error is kept."""
    failure, written = None, False
    with create_audio(path, rate) as writer:
        try:
            for block in blocks:
                writer.write(block)
                written = True
        except InputError as error:
            if not (live and written):
                raise
            failure = error
    if failure:
        raise InputError(f"{failure}. {path} holds what came before") from failure
    return path


def _targets(recordings: Sequence[Recording], out: Path) -> list[Path]:
    """Checks every name before any work, so that no input and no other result is replaced."""
    paths = [path for recording in recordings for path in recording.paths]
    into_folder = out.is_dir() or not (out.exists() or out.suffix.lower() in AUDIO_SUFFIXES)
    if into_folder:
        targets = [out / f"{recording.paths[0].stem}.wav" for recording in recordings]
    elif len(recordings) == 1:
        targets = [out]
    else:
        raise InputError(
            f"{out}: is one file, for {len(recordings)} inputs. Name a folder, or add "
            "--per-microphone if the inputs are the channels of one recording"
        )
    inputs = {_identity(path) for path in paths} - {None}
    among_inputs = into_folder and _identity(out) in {_identity(path.parent) for path in paths}
    # Names that differ only in case are one file on macOS and Windows.
    claimed: dict[str, Recording] = {}
    for recording, target in zip(recordings, targets, strict=True):
        if _identity(target) in inputs:
            raise InputError(f"{target}: is an input; choose another --out")
        if among_inputs and target.exists():
            raise InputError(f"{target}: lies beside the inputs, and would be replaced")
        other = claimed.setdefault(target.name.casefold(), recording)
        if other != recording:
            raise InputError(f"{other.name} and {recording.name} would both be written to {target}")
    return targets


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name and link of one file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
