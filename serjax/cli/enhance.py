"""`serjax enhance`, on files or on a pipe."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from serjax.cli import options, pipes
from serjax.core.errors import InputError
from serjax.core.progress import notify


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
    video: options.Video = None,
    faces: options.Faces = "auto",
    detector: options.Detector = None,
    rate: pipes.Rate = None,
    tracks: pipes.Tracks = None,
    encoding: pipes.Encoding = "s16le",
) -> None:
    """Turn multi-channel recordings into one channel of the wanted talker.

    With - as the file, it reads raw PCM from standard input and works live.
    """
    live = pipes.standard_input(files, rate, tracks, encoding, array, channels)
    if not live and out in (None, pipes.PIPE):
        raise InputError("name a sound file or a folder with --out")

    from serjax.inference.enhanced_files import enhance_recordings, write_blocks
    from serjax.inference.enhancer import Enhancer

    enhancer = Enhancer.of(
        array, direction, stages, model, tell=notify, cropper=options.cropper(faces, detector)
    )
    if video and not enhancer.reads_lips:
        notify("This enhancer reads no lips, so --video changes nothing.")
    if live is None:
        recordings = options.recordings(files, channels, per_microphone, video)
        results = enhance_recordings(recordings, out or Path(), enhancer)
        print(*(f"{result}\n" for result in results if isinstance(result, Path)), sep="", end="")
        options.exit_on_errors(results)
    elif out is None or out == pipes.PIPE:
        _send(enhancer(live), encoding)
    elif out.exists() and os.path.samestat(out.stat(), os.fstat(sys.stdin.fileno())):
        raise InputError(f"{out}: is the input; choose another --out")
    else:
        print(write_blocks(out, enhancer(live), live.rate, live=True))


def _send(blocks: Iterator, encoding: str) -> None:
    from serjax.media.pipes import pcm_bytes

    if sys.stdout.isatty():
        raise InputError("standard output is a terminal: pipe it on, or name a file with --out")
    with contextlib.suppress(BrokenPipeError):
        for block in blocks:
            pipes.send(pcm_bytes(block, encoding))
