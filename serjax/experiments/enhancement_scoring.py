"""Scores an enhancer on fixed mixtures of whole clips, on all devices."""

from collections.abc import Iterator
from typing import Any

import jax
import joblib
import numpy as np
from jaxtyping import Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.machine import usable_cores
from serjax.core.pieces import join_pieces
from serjax.core.progress import progress_bar
from serjax.core.scenes import Scenes
from serjax.dsp.mixing import mix
from serjax.experiments.enhancement_results import MEASURES
from serjax.experiments.scoring import scoring_plans
from serjax.experiments.splits import Examples
from serjax.metrics.speech import speech_scores
from serjax.models.noise import example_keys
from serjax.parallel.devices import parallel_rows
from serjax.records.scenes import Stage
from serjax.training.step import Variables
from serjax.training.tasks.cmgan import CmganTask
from serjax.training.tasks.enhancement import EnhancementTask

_SEED = 0  # not the config's, so that all runs on the same records meet the same mixtures
_FEWEST_FOR_A_WORKER = 64


class MixtureScorer:
    """Compiles the model once, for any variables."""

    def __init__(self, task: EnhancementTask | CmganTask, batch_size: int, buckets: int) -> None:
        def enhance(trained: Variables, rows: tuple[Scenes, jax.Array]) -> dict[str, Any]:
            mixture = mix(rows[0], example_keys(jax.random.key(_SEED), rows[1]), task.mixing)
            estimate, metrics = task.test(trained, mixture)
            facts = [mixture.snr, mixture.sir, rows[0].rooms.t60, mixture.separation]
            signals = [estimate, mixture.audio[:, 0], mixture.target]
            return {"metrics": metrics, "facts": facts, "signals": signals, "n": mixture.lengths}

        self._enhance = parallel_rows(enhance)
        self._batch_size, self._buckets = batch_size, buckets

    def validate(self, trained: Variables, stage: Stage, examples: Examples) -> dict[str, float]:
        metrics = [row["metrics"] for _, row in self._rows(trained, stage, examples)]
        return {name: float(np.mean([each[name] for each in metrics])) for name in metrics[0]}

    def test(
        self, trained: Variables, stage: Stage, examples: Examples
    ) -> Float[np.ndarray, "examples columns"]:
        """A row of `enhancement_results.COLUMNS` for each example. NaN is a score not defined."""
        clips, places, table = stage.clips.of(examples), [], []

        def tasks() -> Iterator[Any]:
            for clip, row in self._rows(trained, stage, examples):
                places.append(clip)
                signals = [signal[: row["n"]] for signal in row["signals"]]
                yield joblib.delayed(_measured)(*signals, row["facts"])

        workers = max(1, min(usable_cores(), len(clips) // _FEWEST_FOR_A_WORKER))
        with progress_bar("Testing", len(clips)) as advance:
            for row in joblib.Parallel(workers, return_as="generator")(tasks()):
                table.append(row)
                advance(1)
        return join_pieces(np.array(table, float)[np.argsort(places)], stage.clips.owners[clips])

    def _rows(
        self, trained: Variables, stage: Stage, examples: Examples
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        for plan in scoring_plans(stage.clips, examples, self._batch_size, self._buckets):
            scenes = stage.read(plan, [(_SEED, clip) for clip in plan.clips])
            results = self._enhance(trained, (scenes, np.resize(plan.clips, plan.rows)))
            for row, clip in enumerate(plan.clips):
                yield clip, jax.tree.map(lambda x, row=row: x[row], results)


def _measured(
    estimate: np.ndarray, first: np.ndarray, target: np.ndarray, facts: list[float]
) -> list[float | None]:
    scores = [speech_scores(each, target, SAMPLE_RATE, MEASURES) for each in (estimate, first)]
    return [*(each[name] for each in scores for name in MEASURES), *facts]
