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
from serjax.experiments.study.plan import TABLES, Stage, Study
from serjax.runs.layout import METRICS_FILE

Row = dict[str, Any]
Cells = list[list[str]]

_SCORES = {"wa": "WA", "ua": "UA", "macro_f1": "F1"}
_HEADINGS = {
    **{"system": "System", "title": "What it is", "folds": "Folds", "examples": "Examples"},
    **{"srmr": "SRMR", "pesq_nb": "PESQ nb", "pesq_wb": "PESQ wb", "stoi": "STOI", **_SCORES},
    **{f"transfer_{key}": f"Transfer {name}" for key, name in _SCORES.items()},
    "transfer_examples": "Transfer examples",
    **{f"paper_{key}": f"Paper's {name}" for key, name in _SCORES.items()},
    **{"against": "Against", "wa_gain": "WA gain", "wa_low": "95% from", "wa_high": "to"},
    **{"p_t_test": "p, t-test", "p_bootstrap": "p, by speaker"},
}
_COLUMNS = ["system", *_SCORES, "title", "folds", "examples", *MEASURES, "transfer_examples"]
_COLUMNS += [f"{kind}_{key}" for kind in ("transfer", "paper") for key in _SCORES]
_TEST_COLUMNS = ["system", "against", "wa_gain", "wa_low", "wa_high", "p_t_test", "p_bootstrap"]
_UNITS = "WA, UA, F1 and gains are in per cent. Each test is of whether the system is the better."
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
    """And a copy under the study's name, since several studies may share a folder."""
    with filelock.FileLock(study.out / ".lock"):
        table = _gather(study, marks)
        parts, notes = table.parts(), table.notes
        html = [*(page.table(x, words=True) for x in parts), *(page.tag("p", x) for x in notes)]
        files = {
            "table.csv": _csv(_COLUMNS, table.rows),
            "tests.csv": _csv(_TEST_COLUMNS, table.tests),
            "table.html": page.page(f"Study: {study.path.stem}", html),
            "table.md": "\n\n".join([*map(_markdown, parts), *map(_plain, notes)]) + "\n",
            "table.tex": "\n\n".join([*map(_latex, parts), *map(_tex, notes)]) + "\n",
        }
        for name, text in files.items():
            for folder in (study.out, study.out / TABLES / study.path.stem):
                write_text(folder / name, text)
    return table


def _gather(study: Study, marks: Marks) -> Table:
    def finished(stages: dict[str, Stage]) -> dict[str, Stage]:
        current = {name: stage for name, stage in stages.items() if marks.is_current(stage)}
        return {name: x for name, x in current.items() if (x.folder / METRICS_FILE).is_file()}

    own, moved = finished({row.name: row for row in study.rows}), finished(study.transfers)
    tests, notes = [], [_UNITS, *study.notes]
    for stages in (own, moved):
        for stage in stages.values():
            for other in (stages[name] for name in stage.about.against if name in stages):
                try:
                    pair = compare_pair(*(read_predictions(x.folder) for x in (other, stage)))
                except InputError:
                    notes.append(f"{stage.name} and {other.name} differ in their test examples.")
                else:
                    entry = {"system": stage.name, "against": other.name, **pair}
                    tests.append({key: entry.get(key) for key in _TEST_COLUMNS})
    lacking = [row for row in study.rows if row.name not in own]
    if absent := [x.name + f" (needs {x.lack})" * bool(x.lack) for x in lacking]:
        notes.append(f"Not in this table yet: {', '.join(absent)}.")
    return Table([_row(stage, moved.get(name)) for name, stage in own.items()], tests, notes)


def _row(stage: Stage, moved: Stage | None) -> Row:
    found, after = (read_json(x.folder / METRICS_FILE) if x else {} for x in (stage, moved))
    row = {"system": stage.name, "title": stage.about.title, **found.get("quality", {})}
    row["folds"] = " ".join(fold["fold"] for fold in found["folds"])
    for key in (*_SCORES, "examples"):
        row |= {key: found.get(key), f"transfer_{key}": after.get(key)}
    return row | dict(zip([f"paper_{x}" for x in _SCORES], stage.about.paper or (), strict=False))


def _csv(columns: list[str], rows: list[Row]) -> str:
    return csv_text([columns, *(["" if x.get(k) is None else x[k] for k in columns] for x in rows)])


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
