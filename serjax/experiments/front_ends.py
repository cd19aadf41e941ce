"""Which front-end turns array records into what a recogniser reads."""

from typing import Any

from serjax.core.errors import InputError, name_some
from serjax.core.progress import notify
from serjax.experiments.heard import familiar_speakers, read_heard
from serjax.inference.loading import SHIPPED_ENHANCER, shipped_enhancer
from serjax.records.index import Records, open_records
from serjax.runs.folder import Run
from serjax.runs.layout import RUN_FILE
from serjax.systems.front_end import TRAINING_FREE
from serjax.systems.recognition import digest

_DIGEST = "the enhancer's digest"


def choose_stages(records: Records, run: Run) -> tuple[str, ...] | None:
    """None for the shipped network, unless it has heard the speakers or the run began without."""
    if records.channels == 1:
        return None
    if _trained_behind_stages(run, records):
        return TRAINING_FREE
    if familiar := familiar_speakers(read_heard(SHIPPED_ENHANCER), records):
        notify(
            f"{records.folder}: the shipped enhancer was trained on speakers named "
            f"{name_some(sorted(familiar))}, so the training-free stages take its place"
        )
        return TRAINING_FREE
    return None


def _trained_behind_stages(run: Run, records: Records) -> bool:
    if not (run.folder / RUN_FILE).exists():
        return False
    description = run.description()
    if description["identity"]["the records' fingerprint"] != records.fingerprint:
        try:
            records = open_records(description["config"]["data"]["records"])
        except InputError:  # they have been moved
            return False
    return records.channels > 1 and _DIGEST not in description["identity"]


def front_end_note(records: Records, stages: tuple[str, ...] | None) -> dict[str, Any]:
    return {"front_end": ",".join(stages or ["shipped"])} if records.channels > 1 else {}


def front_end_identity(records: Records, stages: tuple[str, ...] | None) -> dict[str, Any]:
    uses_network = records.channels > 1 and stages is None
    return {_DIGEST: digest(shipped_enhancer().variables)} if uses_network else {}
