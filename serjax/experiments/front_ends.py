"""Which front-end each fit of a recogniser listens through."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from serjax.core.config import to_plain
from serjax.core.errors import InputError, name_some
from serjax.core.files import write_json
from serjax.core.progress import notify
from serjax.experiments.config import Config
from serjax.experiments.heard import Heard, familiar_speakers, read_heard
from serjax.experiments.splits import Fold, Selection
from serjax.experiments.starts import Origins
from serjax.inference.front_end import FrontEnd
from serjax.inference.loading import SHIPPED_ENHANCER, load_enhancer
from serjax.records.index import Records, open_records
from serjax.rooms.bank import bank_array
from serjax.runs.folder import Run
from serjax.runs.layout import FRONT_END, HEARD_FILE, RUN_FILE
from serjax.runs.models import StoredModel, save_model
from serjax.systems.front_end import STAGES, TRAINING_FREE
from serjax.systems.recognition import digest

_DIGEST = "the enhancer's digest"


class FrontEnds:
    def __init__(self, config: Config, selection: Selection, run: Run) -> None:
        self._config, self._records, self._run = config, selection.records, run
        name = str(SHIPPED_ENHANCER) if config.frontend == "shipped" else config.frontend
        names = () if name == "none" else tuple((name or "").split(","))
        self._stages = names if set(names) <= set(STAGES) else None
        self._origins = Origins(name if self._stages is None else None, selection)
        self._load = functools.lru_cache(maxsize=1)(self._load_afresh)

    def of(self, fold: Fold | None) -> tuple[FrontEnd, Heard]:
        """The front-end, and whom it has heard."""
        return self._load(self._origins.of(fold))

    def kept_with(self, model: Path) -> FrontEnd:
        """The one that a finished model was trained behind."""
        kept = model / FRONT_END
        return self._front_end(load_enhancer(kept)) if kept.exists() else self._load(None)[0]

    def notes(self) -> dict[str, Any]:
        if name := self._config.frontend:
            stages = self._config.hearing.stages
            return {"front_end": name + f" ({','.join(stages or ())})" * bool(stages)}
        is_array = self._records.channels > 1
        return {"front_end": ",".join(self._default or ["shipped"])} if is_array else {}

    def identity(self, fold: Fold) -> dict[str, Any]:
        model = self.of(fold)[0].model
        return {_DIGEST: digest(model.variables)} if model else {}

    def _load_afresh(self, model: Path | None) -> tuple[FrontEnd, Heard]:
        config, records = self._config, self._records
        enhancer = load_enhancer(model).only(config.hearing.stages) if model else None
        is_dry = records.channels == 1 and not config.mixtures
        if is_dry and config.frontend not in (None, "none") and not (enhancer and enhancer.single):
            raise InputError(
                f"frontend={config.frontend} needs an array, and {records.folder} has one channel. "
                "To hear it in rooms, add data.noise=FOLDER"
            )
        if enhancer is None or model is None:
            if config.hearing.stages or config.train.frontend_learning_rate:
                raise InputError(
                    "hearing.stages and train.frontend_learning_rate need frontend=RUN"
                )
            if config.hearing.fresh and self._stages:
                raise InputError("hearing.fresh needs a trained front-end, or frontend=none")
            return self._front_end(self._default if self._stages is None else self._stages), {}
        enhancer.array_for(bank_array(config.rooms) if config.mixtures else records.array)
        return self._front_end(enhancer), read_heard(model)

    def _front_end(self, method: Any) -> FrontEnd:
        return FrontEnd(method, guided=self._config.hearing.direction == "given")

    @functools.cached_property
    def _default(self) -> tuple[str, ...] | None:
        """None for the shipped network, unless it heard the speakers or the run began without."""
        records = self._records
        if records.channels == 1:
            return ()
        if _trained_behind_stages(self._run, records):
            return TRAINING_FREE
        if familiar := familiar_speakers(read_heard(SHIPPED_ENHANCER), records):
            notify(
                f"{records.folder}: the shipped enhancer was trained on speakers named "
                f"{name_some(sorted(familiar))}, so the training-free stages take its place"
            )
            return TRAINING_FREE
        return None


def keep_front_end(model: Path, front_end: FrontEnd, heard: Heard) -> None:
    """A copy inside the recogniser's folder, which `evaluate` and `--enhancer` can take."""
    if not isinstance(enhancer := front_end.method, tuple | None):
        write_json(model / FRONT_END / HEARD_FILE, heard)
        stored = StoredModel(to_plain(enhancer.blueprint), {}, enhancer.variables)
        save_model(model / FRONT_END, stored, {})


def with_variables(front_end: FrontEnd, variables: dict[str, Any]) -> FrontEnd:
    model: Any = front_end.model
    return dataclasses.replace(front_end, method=dataclasses.replace(model, variables=variables))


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
