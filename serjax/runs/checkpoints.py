"""Resumable training state, through Orbax."""

import contextlib
import functools
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from serjax.core.errors import InputError


class Checkpoints:
    """The latest checkpoint in a folder. Orbax removes one only once the next is whole."""

    def __init__(self, folder: Path) -> None:
        _mute_echoes()
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._folder = folder
        self._manager = ocp.CheckpointManager(folder.absolute(), options=options)

    def save(self, step: int, arrays: Any, notes: dict[str, Any]) -> None:
        """Copies the arrays to the host, then writes them in the background."""
        # Given replicated arrays, Orbax would compile a slice for each shape on each device.
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(jax.device_get(arrays)), notes=ocp.args.JsonSave(notes)
        )
        with self._explained("write"):
            self._manager.save(step, args=items)

    def restore(self, arrays: Any, notes: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The latest checkpoint, on the host and shaped like `arrays`; the arguments if none."""
        if self._manager.latest_step() is None:
            return arrays, notes
        items = ocp.args.Composite(
            arrays=ocp.args.StandardRestore(jax.device_get(arrays)), notes=ocp.args.JsonRestore()
        )
        with self._explained("read"):
            restored = self._manager.restore(None, args=items)
        return restored["arrays"], restored["notes"]

    def close(self) -> None:
        with self._explained("write"):
            self._manager.close()

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax wraps TensorStore's errors in the base class
            cause = str(error.__cause__ or error).partition(" [")[0]
            raise InputError(f"{self._folder}: cannot {verb} a checkpoint: {cause}") from error


@functools.cache
def _mute_echoes() -> None:
    """A failed save is raised once, but Orbax's threads and each pending write also print it.

    Those can come after the error, so the two filters stay for good.
    """
    logging.getLogger("absl").addFilter(lambda log: not (log.exc_info and "orbax" in log.pathname))
    report = sys.unraisablehook

    def report_others(event: "sys.UnraisableHookArgs") -> None:
        if event.object is not None or str(event.exc_value) != "Event loop is closed":
            report(event)

    sys.unraisablehook = report_others
