"""Standard input and output, for the commands that work live."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from serjax.cli import options
from serjax.core.errors import InputError

if TYPE_CHECKING:
    from serjax.media.recording import Stream

Rate = Annotated[int | None, Option(help="For -: the sample rate in hertz.")]
Tracks = Annotated[
    int | None, Option(help="For -: the number of tracks, if --array does not give it.")
]
Encoding = Annotated[str, Option(help="For -: s16le, s32le or f32le.")]

PIPE = Path("-")
_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP")


def standard_input(
    files: list[Path],
    rate: int | None,
    tracks: int | None,
    encoding: str,
    array: str | None,
    channels: str | None,
) -> "Stream | None":
    """If the file is -. Ctrl-C ends the stream with nothing lost; a second ends the program."""
    if PIPE not in files:
        if rate or tracks:
            raise InputError("--rate and --tracks describe standard input; a file has its own")
        return None
    if len(files) > 1:
        raise InputError("- reads standard input, and cannot be given beside files")

    from serjax.core.geometry import PRESETS, load_array
    from serjax.media.pipes import NAME, PcmReader
    from serjax.media.recording import Stream

    if rate is None:
        raise InputError("raw PCM does not say its sample rate: add --rate")
    if sys.stdin.isatty():
        raise InputError("- reads raw PCM from a pipe, but standard input is a terminal")
    picks = None if channels is None else options.track_numbers(channels)
    if tracks is None and picks and len(picks) == 1:
        tracks, picks = picks[0], None  # as arecord's --channels counts them
    if tracks is None and array in PRESETS:
        tracks = PRESETS[array].tracks
    if tracks is None and (array is None or picks):
        raise InputError("raw PCM does not say how many tracks it has: add --tracks")
    tracks = len(load_array(array or "")) if tracks is None else tracks
    reader = PcmReader(sys.stdin.fileno(), tracks, encoding)

    def finish(*_: object) -> None:
        reader.stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    for number in signal.Signals:
        under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if number.name in _ENDINGS and not under_nohup:
            signal.signal(number, finish)
    stream = Stream(NAME, rate, tracks, reader.blocks(), live=True)
    return stream.picked(picks) if picks else stream


def send(data: bytes) -> None:
    """Unbuffered, so that nothing waits, and nothing is left over when the listener hangs up."""
    while data:
        data = data[os.write(sys.stdout.fileno(), data) :]
