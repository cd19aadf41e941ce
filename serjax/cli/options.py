"""What the commands that take recordings have in common."""

import contextlib
import gc
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from serjax.core.errors import InputError
from serjax.core.progress import notify

if TYPE_CHECKING:
    from serjax.media.crops import Cropper
    from serjax.media.recording import Recording

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Sound or video files.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to the config.")
]
Array = Annotated[
    str | None,
    Option(help="A preset (linear15, respeaker4, respeaker6), or a file with x y z lines."),
]
Direction = Annotated[
    float | None, Option(help="The talker's azimuth in degrees, from +x toward +y. Needs --array.")
]
Channels = Annotated[
    str | None, Option(help="The tracks that are microphones, counting from 1, such as 2-5,8.")
]
PerMicrophone = Annotated[
    bool, Option("--per-microphone", help="Take the files as the channels of one recording.")
]
Faces = Annotated[
    str,
    Option(help="How to get faces from video: crops, detect or none. auto tells by its size."),
]
Detector = Annotated[
    str | None, Option(help="YuNet's ONNX file, or OWNER/REPOSITORY/FILE on the hub.")
]
Upscaler = Annotated[str | None, Option(help="A Real-ESRGAN .pth file, to enlarge small faces.")]
Video = Annotated[
    Path | None, Option(help="The talker's video, if it is not the recording itself.")
]


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """JAX's import makes a million lasting objects, which each garbage collection would walk."""
    first = "jax" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if first:
            gc.freeze()
        gc.enable()


def recordings(
    files: list[Path], channels: str | None, per_microphone: bool, video: Path | None = None
) -> list["Recording"]:
    from serjax.media.recording import Recording

    tracks = None if channels is None else track_numbers(channels)
    groups = [_in_numeric_order(files)] if per_microphone else [[file] for file in files]
    if video and len(groups) > 1:
        raise InputError("--video belongs to one recording; name one file")
    return [Recording(tuple(group), tracks, video) for group in groups]


def cropper(faces: str, detector: str | None, upscaler: str | None = None) -> "Cropper | None":
    """None for the defaults, which saves importing OpenCV where no face is read."""
    if (faces, detector, upscaler) == ("auto", None, None):
        return None
    from serjax.systems.cropping import make_cropper

    return make_cropper(faces, detector, upscaler)


def exit_on_errors(results: Sequence[object]) -> None:
    errors = [result for result in results if isinstance(result, InputError)]
    for error in errors:
        notify(f"error: {error}")
    if errors:
        raise typer.Exit(1)


def _in_numeric_order(files: list[Path]) -> list[Path]:
    """A shell expands mic*.wav with 10 before 2. Any other order is the user's own."""
    parts = {file: re.split(r"(\d+)", str(file)) for file in files}
    numbers = {file: [int(part) for part in parts[file][1::2]] for file in files}
    alike = len({tuple(each[::2]) for each in parts.values()}) == 1
    # Locales differ on whether mic1.wav comes before mic10.wav.
    first_digits = [[part[0] for part in parts[file][1::2]] for file in files]
    expanded = alike and first_digits == sorted(first_digits)
    uneven = len({len(str(file)) for file in files}) > 1
    return sorted(files, key=numbers.__getitem__) if expanded and uneven else files


def track_numbers(text: str) -> tuple[int, ...]:
    numbers: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"\s*([1-9]\d{0,2})(?:-([1-9]\d{0,2}))?\s*", part)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise InputError(f"--channels {text}: expected numbers from 1 and ranges, as in 2-5,8")
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    if len(set(numbers)) < len(numbers):
        raise InputError(f"--channels {text}: names a track twice")
    return tuple(numbers)
