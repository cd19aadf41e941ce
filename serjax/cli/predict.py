"""`serjax predict`, on files or on a pipe."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from serjax.cli import options, pipes
from serjax.cli.output import Format, entry_of, print_predictions
from serjax.core.errors import InputError
from serjax.core.progress import notify


def predict(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE...", help="Sound or video files, or folders of them."),
    ] = None,
    model: Annotated[
        Path | None, Option(help="A run, a fold or an export, in place of the shipped recogniser.")
    ] = None,
    enhancer: Annotated[
        str | None,
        Option(help="A run that trained one, stages such as wpe,mvdr, or 'none' for no enhancing."),
    ] = None,
    array: options.Array = None,
    direction: options.Direction = None,
    channels: options.Channels = None,
    per_microphone: options.PerMicrophone = False,
    text: Annotated[
        str | None, Option(help="What was said, for a model that reads words. It needs no file.")
    ] = None,
    transcriber: Annotated[
        str | None, Option(help="A CTC model, in place of the model's own.")
    ] = None,
    video: options.Video = None,
    faces: options.Faces = "auto",
    detector: options.Detector = None,
    upscaler: options.Upscaler = None,
    timeline: Annotated[bool, Option("--timeline", help="Give a row for every 2 s.")] = False,
    plot: Annotated[
        Path | None, Option(help="Draw the timeline in a PNG, SVG or PDF file.")
    ] = None,
    format: Annotated[Format, Option(help="How to print the results.")] = Format.TABLE,
    rate: pipes.Rate = None,
    tracks: pipes.Tracks = None,
    encoding: pipes.Encoding = "s16le",
) -> None:
    """Name the emotion in each file. Multi-channel files are enhanced first.

    With - as the file, it reads raw PCM from standard input and prints a JSON line each second.
    """
    files, timeline = files or ([video] if video else []), timeline or bool(plot)
    if not files and text is None:
        raise InputError("name the files to hear, or give --text")
    live = pipes.standard_input(files, rate, tracks, encoding, array, channels)
    if live and (plot or format == Format.CSV):
        raise InputError("a live stream gives JSON lines; --plot and --format csv are for files")

    with options.importing():
        from serjax.experiments.report.timeline import check_plot, plot_timelines
        from serjax.inference.enhancer import Enhancer
        from serjax.inference.recognizer import Recognizer
        from serjax.systems.front_end import STAGES

    files = [path for given in files for path in (_inside(given) if given.is_dir() else [given])]
    recordings = (
        [] if live or not files else options.recordings(files, channels, per_microphone, video)
    )
    if text is not None and (live or timeline or len(recordings) > 1):
        raise InputError("--text is the words of one whole recording; leave it out to transcribe")
    if plot:
        check_plot(plot, [path for each in recordings for path in each.paths], len(recordings))
    names = [] if enhancer == "none" else (enhancer or "").split(",")
    stages, run = (names, None) if set(names) <= set(STAGES) else (None, enhancer)
    cropper = options.cropper(faces, detector, upscaler)
    front_end = Enhancer.of(array, direction, stages, run, notify, forced=False, cropper=cropper)
    recognizer = Recognizer.load(model, transcriber, cropper)
    if text is not None and "text" not in recognizer.modalities:
        if not recordings:
            raise InputError(f"{model or 'the shipped recogniser'}: reads no words; name a file")
        notify("This model reads no words, so --text changes nothing.")
    if video and (live or not (front_end.reads_lips or "video" in recognizer.modalities)):
        notify("No model here reads faces or lips, so --video changes nothing.")
    if live:
        with contextlib.suppress(BrokenPipeError):
            for moment in recognizer.follow(live, front_end):
                pipes.send(f"{json.dumps(entry_of(moment, live=True))}\n".encode())
        return

    if not recordings:
        print_predictions([("", recognizer.predict(text=text))], recognizer, format, timed=False)
        return
    results = recognizer.predict_recordings(recordings, front_end, timeline, text)
    named = [(each.name, result) for each, result in zip(recordings, results, strict=True)]
    rows = [
        (name, x) for name, found in named for x in (found if isinstance(found, list) else [found])
    ]
    print_predictions(rows, recognizer, format, timeline)
    if plot and (timelines := {name: found for name, found in named if isinstance(found, list)}):
        plot_timelines(plot, timelines, recognizer.labels)
    options.exit_on_errors(results)


def _inside(folder: Path) -> list[Path]:
    from serjax.corpora.listing import Skip, find_files
    from serjax.media.audio import AUDIO_SUFFIXES

    skips: list[Skip] = []
    found = sorted(x for x in find_files(folder, AUDIO_SUFFIXES, skips) if x.name[0] != ".")
    for skip in skips:
        notify(f"skipped {skip.name}: {skip.reason}")
    if not found:
        raise InputError(f"{folder}: holds no sound or video files")
    return found
