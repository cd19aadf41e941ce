"""`serjax enhance`, on files or on a pipe."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from serjax.cli import options
from serjax.core.errors import InputError
from serjax.core.progress import notify

if TYPE_CHECKING:
    from serjax.media.recording import Stream

_PIPE = Path("-")
_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP")


def enhance(
    files: options.Files,
    out: Annotated[
        Path | None,
        Option(help="A sound file, or a folder for one WAV an input. For -, standard output."),
    ] = None,
    array: options.Array = None,
    direction: options.Direction = None,
    model: Annotated[
        Path | None, Option(help="A run that trained an enhancer, in place of the shipped one.")
    ] = None,
    stages: Annotated[
        str | None, Option(help="Training-free stages to run instead, in order, such as wpe,mvdr.")
    ] = None,
    channels: options.Channels = None,
    per_microphone: options.PerMicrophone = False,
    rate: Annotated[int | None, Option(help="For -: the sample rate in hertz.")] = None,
    tracks: Annotated[
        int | None, Option(help="For -: the number of tracks, if --array does not give it.")
    ] = None,
    encoding: Annotated[str, Option(help="For -: s16le, s32le or f32le.")] = "s16le",
) -> None:
    """Turn multi-channel recordings into one channel of the wanted talker.

    With - as the file, it reads raw PCM from standard input and works live.
    """
    piped = _PIPE in files
    if piped and len(files) > 1:
        raise InputError("- reads standard input, and cannot be given beside files")
    if not piped and (rate or tracks):
        raise InputError("--rate and --tracks describe standard input; a file has its own")
    if not piped and out in (None, _PIPE):
        raise InputError("name a sound file or a folder with --out")
    live = _standard_input(rate, tracks, encoding, array, channels) if piped else None

    from serjax.inference.enhanced_files import enhance_recordings, write_blocks
    from serjax.inference.enhancer import Enhancer

    enhancer = Enhancer.of(array, direction, stages, model, tell=notify)
    if live is None:
        recordings = options.recordings(files, channels, per_microphone)
        results = enhance_recordings(recordings, out or Path(), enhancer)
        print(*(f"{result}\n" for result in results if isinstance(result, Path)), sep="", end="")
        options.exit_on_errors(results)
    elif out in (None, _PIPE):
        _send(enhancer(live), encoding)
    elif out.exists() and os.path.samestat(out.stat(), os.fstat(sys.stdin.fileno())):
        raise InputError(f"{out}: is the input; choose another --out")
    else:
        print(write_blocks(out, enhancer(live), live.rate, live=True))


def _standard_input(
    rate: int | None, tracks: int | None, encoding: str, array: str | None, channels: str | None
) -> "Stream":
    """Ctrl-C ends the stream, so that what was recorded is kept. A second one ends the program."""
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


def _send(blocks: Iterator, encoding: str) -> None:
    from serjax.media.pipes import pcm_bytes

    if sys.stdout.isatty():
        raise InputError("standard output is a terminal: pipe it on, or name a file with --out")
    # Unbuffered, so that no sample waits, and none is left over when the listener hangs up.
    with contextlib.suppress(BrokenPipeError):
        for block in blocks:
            data = pcm_bytes(block, encoding)
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]
