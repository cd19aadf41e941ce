"""A study's table, from the runs that are finished and current."""

import dataclasses
import re
from typing import Any

import filelock

from serjax.core.errors import InputError
from serjax.core.files import read_json, write_text
from serjax.core.tables import csv_text
from serjax.experiments.comparison import compare_pair, read_predictions
from serjax.experiments.quality import MEASURES
from serjax.experiments.report import page
from serjax.experiments.study.freshness import Marks
from serjax.experiments.study.plan import Stage, Study
from serjax.runs.layout import METRICS_FILE

Row = dict[str, Any]
Cells = list[list[str]]

_SCORES = {"wa": "WA", "ua": "UA", "macro_f1": "F1"}
_HEADINGS = {
    **{"system": "System", "title": "What it is", "folds": "Folds", "examples": "Examples"},
    **{"srmr": "SRMR", "pesq_nb": "PESQ nb", "pesq_wb": "PESQ wb", "stoi": "STOI", **_SCORES},
    **{f"transfer_{key}": f"Transfer {name}" for key, name in _SCORES.items()},
    **{f"paper_{key}": f"Paper's {name}" for key, name in _SCORES.items()},
    **{"against": "Against", "wa_gain": "WA gain", "wa_low": "95% from", "wa_high": "to"},
    **{"p_t_test": "p, t-test", "p_bootstrap": "p, by speaker"},
}
_COLUMNS = ["system", *_SCORES, "title", "folds", "examples", *MEASURES]
_COLUMNS += [f"{kind}_{key}" for kind in ("transfer", "paper") for key in _SCORES]
_TEST_COLUMNS = ["system", "against", "wa_gain", "wa_low", "wa_high", "p_t_test", "p_bootstrap"]
_LATEX = {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"},
    **{x: f"\\{x}" for x in "&%$#_{}"},
}


@dataclasses.dataclass(frozen=True)
class Table:
    rows: list[Row]
    tests: list[Row]
    notes: list[str]

    def parts(self) -> list[Cells]:
        """The scores and the tests as text, without the columns that are empty."""
        return [_cells(rows) for rows in (self.rows, self.tests) if rows]


def write_table(study: Study, marks: Marks) -> Table:
    with filelock.FileLock(study.out / ".lock"):
        table, out = _gather(study, marks), study.out
        for name, columns, rows in (
            ("table", _COLUMNS, table.rows),
            ("tests", _TEST_COLUMNS, table.tests),
        ):
            lines = [["" if row.get(x) is None else row[x] for x in columns] for row in rows]
            write_text(out / f"{name}.csv", csv_text([columns, *lines]))
        parts, notes = table.parts(), table.notes
        html = [*map(page.table, parts), *(page.tag("p", note) for note in notes)]
        write_text(out / "table.html", page.page(f"Study: {study.path.stem}", html))
        write_text(
            out / "table.md", "\n\n".join([*map(_markdown, parts), *map(_plain, notes)]) + "\n"
        )
        write_text(out / "table.tex", "\n\n".join([*map(_latex, parts), *map(_tex, notes)]) + "\n")
    return table


def _gather(study: Study, marks: Marks) -> Table:
    def metrics_of(stage: Stage | None) -> Row:
        ready = stage and marks.is_current(stage) and (stage.folder / METRICS_FILE).is_file()
        return read_json(stage.folder / METRICS_FILE) if stage and ready else {}

    rows, finished = [], {}
    for stage in study.rows:
        if not (found := metrics_of(stage)):
            continue
        moved, finished[stage.name] = metrics_of(study.transfers.get(stage.name)), stage
        row = {"system": stage.name, "title": stage.about.title, "examples": found["examples"]}
        row |= {"folds": " ".join(x["fold"] for x in found["folds"]), **found.get("quality", {})}
        row |= {x: found.get(x) for x in _SCORES} | {f"transfer_{x}": moved.get(x) for x in _SCORES}
        rows.append(
            row | dict(zip([f"paper_{x}" for x in _SCORES], stage.about.paper or (), strict=False))
        )
    tests, notes = (
        [],
        ["WA, UA, F1 and gains are in per cent. Each test is of whether the system is the better."],
    )
    for stage in finished.values():
        for other in (finished[name] for name in stage.about.against if name in finished):
            try:
                pair = compare_pair(*(read_predictions(x.folder) for x in (other, stage)))
            except InputError:
                notes.append(f"{stage.name} and {other.name} have other test examples, so no test.")
            else:
                tests.append({"system": stage.name, "against": other.name, **pair})
    lacking = [x for x in study.rows if x.name not in finished]
    if absent := [x.name + f" (needs {x.lack})" * bool(x.lack) for x in lacking]:
        notes.append(f"Not in this table yet: {', '.join(absent)}.")
    return Table(rows, tests, notes)


def _cells(rows: list[Row]) -> Cells:
    keys = [key for key in _HEADINGS if any(row.get(key) not in (None, "") for row in rows)]

    def cell(key: str, value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        return (
            f"{value:.2g}"
            if key[:2] == "p_"
            else f"{value:.2f}"
            if key in MEASURES
            else f"{100 * value:.1f}"
        )

    return [
        [_HEADINGS[key] for key in keys],
        *([cell(x, row.get(x)) for x in keys] for row in rows),
    ]


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _markdown(cells: Cells) -> str:
    lines = ["| " + " | ".join(map(_plain, row)) + " |" for row in cells]
    return "\n".join([lines[0], "|---" * len(cells[0]) + "|", *lines[1:]])


def _tex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _latex(cells: Cells) -> str:
    head, *body = (" & ".join(map(_tex, row)) + r" \\" for row in cells)
    start = r"\begin{tabular}{ll" + "r" * (len(cells[0]) - 2) + "}"
    return "\n".join([start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])
