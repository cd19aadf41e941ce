"""What each fit of a run starts from: a published encoder, or an earlier run."""

import dataclasses
import functools
from pathlib import Path

from serjax.core.errors import InputError, name_some
from serjax.experiments.config import Config
from serjax.experiments.heard import Heard, familiar_speakers, read_heard
from serjax.experiments.splits import Fold, Selection
from serjax.inference.loading import load_system
from serjax.models.emotion import CALIBRATION
from serjax.runs.layout import FINAL, MODEL_FILE, RUN_FILE, fold_name
from serjax.runs.models import find_model
from serjax.systems.encoders import load_pretrained
from serjax.systems.recognition import Blueprint, System, digest


@dataclasses.dataclass(frozen=True)
class Start:
    system: System
    heard: Heard

    @functools.cached_property
    def digest(self) -> str:
        """Of the encoder alone: a new head's random values differ between versions of JAX."""
        return digest(self.system.variables["params"]["encoder"])


class Starts:
    def __init__(self, config: Config, selection: Selection) -> None:
        self._config, self._selection = config, selection
        self._load = functools.lru_cache(maxsize=1)(self._load_afresh)

    def of(self, fold: Fold | None) -> Start:
        """`None` stands for the final fit."""
        return self._load(self.source(fold))

    def source(self, fold: Fold | None) -> Path | None:
        """The model that `init` gives a fold: its own fold's, if that run heard these speakers."""
        if self._config.init is None:
            return None
        run = Path(self._config.init).expanduser()
        if fold is None:
            if (run / RUN_FILE).is_file() and not (run / FINAL / MODEL_FILE).is_file():
                raise InputError(
                    f"{run}: has no final fit for this run's to start from. "
                    "Finish its training, or set train.final=false"
                )
            return find_model(run)
        twin = run / fold_name(fold.number)
        twin_heard_them = (twin / MODEL_FILE).is_file() and self._familiar(twin)
        model = twin if twin_heard_them else find_model(run)
        if leaked := self._familiar(model).intersection(self._selection.speakers(fold.test)):
            raise InputError(
                f"{model}: was trained on {name_some(sorted(leaked))}, whom fold {fold.number} "
                "tests. Train it on the same folds, or on other speakers"
            )
        return model

    def _familiar(self, model: Path) -> set[str]:
        return familiar_speakers(read_heard(model), self._selection.records)

    def _load_afresh(self, model: Path | None) -> Start:
        config, labels = self._config, self._selection.labels
        if model is None:
            architecture, encoder = load_pretrained(config.encoder, config.model.depth)
            blueprint = Blueprint(labels, architecture, config.model, config.head)
            return Start(System.part(blueprint, blueprint.initialise(encoder, config.seed)), {})
        earlier = load_system(model)
        before, variables = earlier.blueprint, earlier.variables
        if before.model.depth != config.model.depth:
            raise InputError(f"{model}: to start from it, set model.depth={before.model.depth}")
        blueprint = Blueprint(labels, before.encoder, config.model, config.head)
        same_head = dataclasses.replace(before.head, dropout=config.head.dropout) == config.head
        fresh = blueprint.initialise(variables["params"]["encoder"], config.seed)
        kept = variables if same_head and before.labels == labels else {}
        variables = fresh | {name: tree for name, tree in kept.items() if name != CALIBRATION}
        return Start(System.part(blueprint, variables), read_heard(model))
