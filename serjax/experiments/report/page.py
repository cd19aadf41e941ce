"""HTML in which users' text stays text."""

import html
from collections.abc import Iterable, Sequence

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: #fff }
h2 { margin: 2.2rem 0 .4rem }
.table { overflow-x: auto; margin: .5rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child, .words td, .words th { text-align: left }
small { color: #555 }
.row { display: flex; flex-wrap: wrap; gap: 0 2.5rem; align-items: start }
svg, img { max-width: 100%; height: auto }
"""


class Html(str):
    """Markup, which is not escaped again."""


def tag(name: str, *content: object, **attributes: str) -> Html:
    inner = "".join(x if isinstance(x, Html) else html.escape(str(x)) for x in content)
    pairs = "".join(f' {k.rstrip("_")}="{html.escape(v)}"' for k, v in attributes.items())
    return Html(f"<{name}{pairs}>" + f"{inner}</{name}>" * (name != "img"))


class Cell(Html):
    """A whole `td`, for one that needs attributes."""


def table(rows: Iterable[Sequence[object]], words: bool = False) -> Html:
    """The first row is the header. `words` aligns every column to the left."""
    lines = [
        tag("tr", *(x if isinstance(x, Cell) else tag("td" if number else "th", x) for x in row))
        for number, row in enumerate(rows)
    ]
    return tag("div", tag("table", *lines), class_="table" + " words" * words)


def side_by_side(*parts: Html) -> Html:
    return tag("div", *parts, class_="row")


def section(title: str, note: str, *parts: Html) -> Html:
    return tag("section", tag("h2", title), *[tag("p", note)] * bool(note), *parts)


def page(title: str, parts: Iterable[Html]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    top = f'<!doctype html><html lang="en">{head}{tag("title", title)}<style>{_STYLE}</style>'
    return "\n".join([top, tag("h1", title), *parts, "</html>\n"])
