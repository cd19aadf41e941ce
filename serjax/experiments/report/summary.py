"""A run's main scores and caveats, for the terminal and the page alike."""

from collections.abc import Callable
from typing import Any

_SCORES = {
    **{"wa": "WA", "ua": "UA", "macro_f1": "Macro F1", "weighted_f1": "Weighted F1"},
    **{
        "si_snr": "SI-SNR",
        "mixture_si_snr": "Mixture's",
        "stoi": "STOI",
        "mixture_stoi": "Mixture's",
    },
    **{"unit_accuracy": "Unit accuracy", "commonest_unit": "Commonest unit's"},
}


def _plain(entry: dict[str, Any], key: str) -> str:
    return "" if entry[key] is None else f"{entry[key]:.3f}"


def score_rows(
    metrics: dict[str, Any], cell: Callable[[Any, str], str] = _plain
) -> list[list[str]]:
    """A header, a row a fold, the pooled row, and a row for each of several modalities."""
    keys = [key for key in _SCORES if key in metrics]
    rows = [["Fold", "Speakers", "Examples", *map(_SCORES.__getitem__, keys)]]
    for entry in [*metrics["folds"], metrics | {"fold": "pooled"}]:
        counts = [str(len(entry["speakers"])), str(entry["examples"])]
        rows.append([entry["fold"], *counts, *(cell(entry, key) for key in keys)])
    for name, entry in metrics.get("modalities", {}).items():
        rows.append(
            [f"{name} alone", "", str(entry["examples"]), *(_plain(entry, x) for x in keys)]
        )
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
    if front_end := metrics.get("front_end"):
        lines.append(f"The front-end before the model: {front_end}.")
    if quality := metrics.get("quality"):
        scores = ", ".join(f"{name} {x:.2f}" for name, x in quality.items() if x is not None)
        lines.append(f"The test mixtures, as it enhances them: {scores}.")
    if kinds := metrics.get("transcripts"):
        counts = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
        lines.append(f"The test transcripts' source: {counts}.")
    if shared := metrics.get("shared_speakers"):
        lines.append(f"The official split also trains on {len(shared)} of its test speakers.")
    if share := metrics.get("repeated_transcripts"):
        lines.append(f"{share:.0%} of the test transcripts also occur outside their fold.")
    return lines
