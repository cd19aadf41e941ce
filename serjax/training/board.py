"""Scalars for TensorBoard.

Its own writer loads TensorFlow, and reports a full disk from a thread, in TensorFlow's terms.
"""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from serjax.core.files import blaming


class Board:
    def __init__(self, folder: Path, step: int) -> None:
        """Hides whatever an interrupted job logged after `step`, since those steps run again."""
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(Event(file_version="brain.Event:2"))
        self._write(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def log(self, scalars: dict[str, float], step: int) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        self._write(Event(step=step, summary=Summary(value=values)))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        with blaming(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
