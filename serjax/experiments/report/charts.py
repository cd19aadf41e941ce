"""Line charts as inline SVG. They hold none of the users' text; tables beside them are the key."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from serjax.experiments.report.page import Html, tag

# Paul Tol's muted scheme, which colour-blind readers can tell apart, then black and grey.
_COLOURS = (
    *("#332288", "#cc6677", "#117733", "#88ccee", "#882255", "#999933"),
    *("#44aa99", "#aa4499", "#ddcc77", "#000000", "#999999"),
)
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Line(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    colour: int = 0
    style: str = "-"  # matplotlib's format string


def colour_of(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def swatch(colour: int, name: str) -> Html:
    mark = tag("span", "\N{BLACK SQUARE} ", style=f"color: {colour_of(colour)}")
    return tag("span", mark, tag("span", name))


def chart(lines: Sequence[Line], x_name: str, y_name: str, unit_square: bool = False) -> Html:
    """`unit_square` runs both axes from 0 to 1, and draws the diagonal."""
    import matplotlib
    from matplotlib.figure import Figure

    # The salt keeps the names of clip paths apart between the charts of one page.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": y_name}
    with matplotlib.rc_context(settings):
        figure = Figure((4.2, 4) if unit_square else (5, 3.4))
        axes = figure.add_axes((0.16, 0.15, 0.8, 0.81), xlabel=x_name, ylabel=y_name)
        axes.spines[["top", "right"]].set_visible(False)
        if unit_square:
            axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
            axes.set(xlim=(0, 1.01), ylim=(0, 1.01))
        for x, y, colour, style in lines:
            axes.plot(x, y, style, color=colour_of(colour), markersize=4)
        figure.savefig(text := io.StringIO(), format="svg", metadata=_NO_METADATA)
    svg = text.getvalue()
    return tag("div", Html(svg[svg.index("<svg") :]), role="img", title=f"{y_name} by {x_name}")
