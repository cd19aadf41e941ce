"""`serjax simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from serjax.cli import options


class Part(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


def simulate(
    records: Annotated[Path, Argument(help="Records of dry speech, from `prepare`.")],
    noise: Annotated[Path, Option(help="A folder of noise clips.")],
    out: Annotated[Path, Option(help="A new folder for the mixtures, targets and manifest.")],
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="[KEY=VALUE]...", help="Keys of rooms and mixing, such as rooms.t60=0.4."),
    ] = None,
    array: options.Array = None,
    seed: Annotated[int | None, Option(help="Decides rooms and mixtures. Default: 0.")] = None,
    fold: Annotated[int, Option(help="The fold whose split the mixtures keep to.")] = 1,
    part: Annotated[Part | None, Option(help="Write only this part of the split.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Mix only this many clips.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes that simulate rooms.")] = None,
) -> None:
    """Put each clip in a room with a second talker and a noise, as an array would hear it."""
    from serjax.core.config import load_config
    from serjax.experiments.simulation import SimulationConfig, simulate

    named = {"rooms.array": array, "seed": seed}
    keys = [f"{key}={value}" for key, value in named.items() if value is not None]
    config = load_config(SimulationConfig, None, [*keys, *(overrides or ())])
    parts = [each.value for each in ([part] if part else Part)]
    count = simulate(config, records, noise, out, fold, parts, limit, workers)
    print(f"Wrote {count} mixtures, listed in {out / 'manifest.csv'}")
