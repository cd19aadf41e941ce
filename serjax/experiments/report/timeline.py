"""`predict --plot`: each label's probability over time."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from serjax.core.errors import InputError, look_up
from serjax.core.files import atomic
from serjax.experiments.report.charts import colour_of
from serjax.inference.recognizer import Moment

_FORMATS = dict.fromkeys((".pdf", ".png", ".svg"))
_MOST_FILES = 20


def check_plot(path: Path, inputs: Sequence[Path], count: int) -> None:
    look_up(_FORMATS, path.suffix.lower(), f"picture format for {path}:")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path}: is an input; choose another --plot")
    if count > _MOST_FILES:
        raise InputError(f"{path}: one plot holds at most {_MOST_FILES} recordings, not {count}")


def plot_timelines(
    path: Path, timelines: Mapping[str, Sequence[Moment]], labels: Sequence[str]
) -> None:
    """A panel a recording, with stacked bands. Where there is no speech, it is blank."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):  # names may hold dollar signs
        figure = Figure((11, 0.6 + 2.2 * len(timelines)), layout="constrained")
        panels = figure.subplots(len(timelines), squeeze=False)[:, 0]
        for axes, (name, moments) in zip(panels, timelines.items(), strict=True):
            edges = [0, *(moment.end for moment in moments)]
            rows = [[each.probabilities.get(label, 0) for label in labels] for each in moments]
            colours = [colour_of(index) for index in range(len(labels))]
            bands = axes.stackplot(
                edges, np.transpose([*rows, rows[-1]]), colors=colours, step="post"
            )
            axes.set(xlim=(0, edges[-1]), ylim=(0, 1), xlabel="Seconds", ylabel="Probability")
            axes.set_title(name.encode(errors="replace").decode(), loc="left")
        figure.legend(bands[::-1], labels[::-1], loc="outside right upper", frameon=False)
        with atomic(path) as partial:
            figure.savefig(Path(partial))
