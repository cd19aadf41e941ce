"""A run's metrics as one self-contained page, and as rows for the terminal."""

import html
from collections.abc import Sequence
from typing import Any

_SCORES = {
    **{"wa": "WA", "ua": "UA", "macro_f1": "Macro F1", "weighted_f1": "Weighted F1"},
    **{
        "si_snr": "SI-SNR",
        "mixture_si_snr": "Mixture's",
        "stoi": "STOI",
        "mixture_stoi": "Mixture's",
    },
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
"""


def score_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """A header, a row a fold, and the pooled row."""
    keys = [key for key in _SCORES if key in metrics]
    rows = [["Fold", "Speakers", "Examples", *map(_SCORES.__getitem__, keys)]]
    for entry in [*metrics["folds"], metrics | {"fold": "pooled"}]:
        counts = [str(len(entry["speakers"])), str(entry["examples"])]
        scores = ["" if entry[key] is None else f"{entry[key]:.3f}" for key in keys]
        rows.append([entry["fold"], *counts, *scores])
    return rows


def remarks(metrics: dict[str, Any]) -> list[str]:
    """What a reader must know before quoting the scores."""
    lines = []
    if metrics["missing"]:
        lines.append(f"Not finished, so not in these scores: {', '.join(metrics['missing'])}.")
    if left_out := metrics.get("left_out"):
        counts = ", ".join(f"{label} ({count})" for label, count in left_out.items())
        lines.append(f"Left out, as the model lacks their label: {counts}.")
    if unused := metrics.get("unused_labels"):
        lines.append(f"Never predicted, as these records lack them: {', '.join(unused)}.")
    if unscored := metrics.get("unscored"):
        lines.append(f"{unscored} mixtures have too little of the talker to be scored.")
    if shared := metrics.get("shared_speakers"):
        lines.append(f"The official split also trains on {len(shared)} of its test speakers.")
    if share := metrics.get("repeated_transcripts"):
        lines.append(f"{share:.0%} of the test transcripts also occur outside their fold.")
    return lines


def render_report(metrics: dict[str, Any]) -> str:
    split = [["Fold", "Test speakers"]]
    split += [[fold["fold"], ", ".join(fold["speakers"])] for fold in metrics["folds"]]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>serjax results</title>',
            f"<style>{_STYLE}</style><h1>Results on held-out speakers</h1>",
            *(_tag("p", line) for line in [f"Records: {metrics['records']}", *remarks(metrics)]),
            _table("Scores", score_rows(metrics)),
            *([_table("Confusion", _confusion_rows(metrics))] if "confusion" in metrics else []),
            _table("Split", split),
            "</html>\n",
        ]
    )


def _confusion_rows(metrics: dict[str, Any]) -> list[list[object]]:
    rows = zip(metrics["labels"], metrics["confusion"], strict=True)
    return [["True \\ predicted", *metrics["labels"]], *([label, *row] for label, row in rows)]


def _table(title: str, rows: Sequence[Sequence[object]]) -> str:
    lines = [
        f"<tr>{''.join(_tag('td' if number else 'th', cell) for cell in row)}</tr>"
        for number, row in enumerate(rows)
    ]
    return "\n".join([_tag("h2", title), "<table>", *lines, "</table>"])


def _tag(name: str, text: object) -> str:
    return f"<{name}>{html.escape(str(text))}</{name}>"
