"""`serjax study` and `serjax compare`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from serjax.cli import options
from serjax.cli.output import Format
from serjax.core.tables import aligned_text, csv_text

_LEGEND = (
    "Gains are over the first run. Each p is one-tailed: whether that run has the higher WA. The "
    "t-test takes examples as independent. The bootstrap and the 95% intervals draw speakers."
)


def study(
    config: Annotated[Path, Argument(help="A study, such as configs/ravdess/study.yaml.")],
    out: Annotated[Path, Option(help="The study's folder. Finished stages there are reused.")],
    overrides: options.Overrides = None,
    only: Annotated[
        list[str] | None, Option(metavar="SYSTEM", help="Run only this row. It can be repeated.")
    ] = None,
    fold: Annotated[int | None, Option(help="Run only this fold, counting from 1.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the stages, and run none.")] = False,
) -> None:
    """Train and test many systems that share stages, and write their table."""
    from serjax.experiments.study.plan import Study

    planned = Study(config, overrides or (), out)
    from serjax.experiments.study import running

    if dry_run:
        print(aligned_text(running.dry_run(planned, only or (), fold)))
        return
    table = running.run_study(planned, only or (), fold)
    print(*map(aligned_text, table.parts()), *table.notes, sep="\n\n")
    print(f"Table: {out / 'table.html'}")


def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="The baseline comes first.")],
    format: Annotated[Format, Option(help="How to print the results.")] = Format.TABLE,
) -> None:
    """Test whether runs beat the first, by a paired t-test and by a bootstrap over speakers."""
    from serjax.experiments.comparison import compare

    entries = compare(runs)
    keys = list(entries[-1])
    rows = [["" if entry.get(key) is None else entry[key] for key in keys] for entry in entries]
    if format == Format.JSON:
        print(json.dumps(entries, indent=1))
    elif format == Format.CSV:
        print(csv_text([keys, *rows]), end="")
    else:
        cells = [[f"{x:.3g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
        print(aligned_text(zip(keys, *cells, strict=True)), _LEGEND, sep="\n\n")
