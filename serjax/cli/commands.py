"""The commands. Each imports its work late, so that `--help` and `prepare` never load JAX."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from serjax.cli import options
from serjax.cli.enhance import enhance
from serjax.cli.output import print_metrics
from serjax.cli.predict import predict
from serjax.cli.score import score
from serjax.cli.simulate import simulate
from serjax.cli.study import compare, study
from serjax.core.shipped import WAV2VEC2

ConfigFile = Annotated[Path, Argument(help="A YAML file, such as configs/audio.yaml.")]

app = typer.Typer(
    help="Speech emotion recognition for noisy, crowded rooms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder for the page.")] = Path("out/demo"),
) -> None:
    """Put two voices in a noisy room, pick out each, name its emotion, and write a page."""
    from serjax.experiments.demo import demo

    print(demo(out))


@app.command()
def prepare(
    kind: Annotated[
        str, Argument(help="ravdess, crema-d, emodb, iemocap, msp-face, meld, manifest or folder.")
    ],
    source: Annotated[Path, Argument(help="The corpus's folder, or the manifest.")],
    out: Annotated[Path, Option(help="The folder for the records.")],
    pattern: Annotated[
        str | None, Option(help="For a folder: its layout, such as '{label}/{speaker}_*'.")
    ] = None,
    array: options.Array = None,
    transcribe: Annotated[
        bool, Option("--transcribe", help="Recognise the words of clips that have no transcript.")
    ] = False,
    transcriber: Annotated[str, Option(help="The CTC model for --transcribe.")] = WAV2VEC2,
    faces: options.Faces = "auto",
    detector: options.Detector = None,
    upscaler: options.Upscaler = None,
    face_rate: Annotated[float, Option(help="Face crops a second.")] = 3,
) -> None:
    """Turn a corpus into records for training."""
    from serjax.preparation.prepare import prepare

    summary = prepare(
        kind,
        source,
        out,
        pattern=pattern,
        array=array,
        transcriber=transcriber if transcribe else None,
        faces=faces,
        detector=detector,
        upscaler=upscaler,
        face_rate=face_rate,
    )
    print(summary.describe())


@app.command()
def fetch(
    config: Annotated[
        Path | None, Argument(help="A config or a model. Without one, the shipped recogniser.")
    ] = None,
    overrides: options.Overrides = None,
) -> None:
    """Download the published models that are needed, so that all else works with no network."""
    from serjax.experiments.fetching import fetch

    print(f"Ready: {', '.join(fetch(config, overrides or ())) or 'it needs no download'}")


@app.command()
def train(
    config: ConfigFile,
    out: Annotated[Path, Option(help="The run's folder. An existing run is resumed.")],
    overrides: options.Overrides = None,
    fold: Annotated[int | None, Option(help="Train only this fold, counting from 1.")] = None,
) -> None:
    """Cross-validate on held-out speakers, then fit a final model on all of them."""
    from serjax.experiments.config import load_training_config

    settings = load_training_config(config, overrides or ())
    from serjax.experiments.cross_validation import train

    print_metrics(train(settings, out, fold), out)


@app.command()
def evaluate(
    run: Annotated[Path, Argument(help="A folder that `train` made.")],
    records: Annotated[Path | None, Option(help="Other records than the run's own.")] = None,
) -> None:
    """Score each speaker with a model of the run that never heard them."""
    from serjax.experiments.evaluation import evaluate

    print_metrics(*evaluate(run, records))


@app.command()
def export(
    run: Annotated[Path, Argument(help="A run, or one of its folds.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    small: Annotated[
        bool, Option("--small", help="Name the published encoder, and leave its weights out.")
    ] = False,
) -> None:
    """Write a model as one folder, with a program that runs without serjax."""
    from serjax.inference.export import export

    export(run, out, small)
    print(out)


app.command()(study)
app.command()(compare)
app.command()(predict)
app.command()(enhance)
app.command()(simulate)
app.command()(score)
