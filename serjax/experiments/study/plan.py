"""From a study's file to the training config of each stage that its rows need."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from serjax.core.config import (
    Section,
    Share,
    build,
    key_names,
    overlaid,
    read_values,
    split_list,
    with_keys,
)
from serjax.core.errors import InputError, look_up, suggest
from serjax.core.shipped import find_config
from serjax.experiments.config import (
    BaseConfig,
    Config,
    EnhancementConfig,
    PretrainingConfig,
    config_kind,
    training_config,
)
from serjax.records.index import open_records
from serjax.runs.layout import CACHE, fold_name

Keys = dict[str, Any]
Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(split_list)]

TRANSFER = "transfer"  # the second corpus, and the stage whose keys describe it
REPLACED, TABLES = "replaced", "tables"

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_REFERENCES = ("init", "frontend")
_OF_THE_CORPUS = tuple(
    f"data.{key}" for key in ("records", "folds", "test_speakers", "labels", "merge", "train_share")
)
_SWITCHES = ("encoder", "video.encoder", "text.vectors")  # each turns a modality on


@dataclasses.dataclass(frozen=True)
class About(Section):
    """A stage's keys that are not for training."""

    like: Names = ()
    recipe: str | None = None
    corpus: Literal["records", "transfer"] = "records"
    given: str | None = None  # a trained model, in place of training one
    title: str = ""
    paper: tuple[Share, Share, Share] | None = None  # WA, UA and macro F1
    against: Names = ()
    transfer: bool = False


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    about: About
    folder: Path
    config: BaseConfig | None  # None if it is given, or cannot run
    needs: Mapping[str, "Stage"]  # by the key that names each
    lack: str = ""  # what it would take to run it

    @property
    def is_transferred(self) -> bool:
        """Of the second corpus only the first fold is used."""
        return self.about.corpus == TRANSFER

    def model_for(self, other: About) -> str:
        """Folds match within a corpus. Across the two, the first fold's model serves all."""
        if self.about.given:
            return self.about.given
        return str(self.folder if self.about.corpus == other.corpus else self.folder / fold_name(1))


class Study:
    def __init__(self, path: Path, overrides: Sequence[str], out: Path) -> None:
        self.path, self.out = find_config(path), out.absolute()
        own = [x for x in overrides if x.startswith(("stages.", "rows="))]
        values = read_values(self.path, own)
        self._sources, rows = values.pop("stages", None), split_list(values.pop("rows", None))
        if not isinstance(self._sources, dict) or not isinstance(rows, list) or not rows:
            raise InputError(f"{path}: a study needs `stages`, and `rows` that name some of them")
        notes = values.pop("notes", None) or []
        self.notes = [str(note) for note in (notes if isinstance(notes, list) else [notes])]
        self._shared = dict(_flattened(values))
        self._typed = dict(_flattened(read_values(None, [x for x in overrides if x not in own])))
        self._last = read_values(None, own).get("stages", {})
        self._transfer = (self._shared | self._typed).get(f"data.{TRANSFER}")
        self._check_names()
        self._made: dict[str, Stage] = {}
        self.rows = [self._stage(str(name), ()) for name in dict.fromkeys(map(str, rows))]
        if given := [row.name for row in self.rows if row.about.given]:
            raise InputError(f"{path}: {given[0]} is a row, so it must be trained and not given")
        moved = {row.name: self._transferred(row) for row in self.rows if row.about.transfer}
        self.transfers = {name: stage for name, stage in moved.items() if stage}
        for name in (name for row in self.rows for name in row.about.against):
            look_up(self._sources, name, "stage")

    def stages_for(self, only: Sequence[str] = ()) -> list[Stage]:
        """Those that these rows need, each after what it needs."""
        rows = {row.name: row for row in self.rows}
        chosen = [look_up(rows, name, "system") for name in only] or self.rows
        later = [self.transfers.get(row.name) for row in chosen] if self._transfer else []
        ordered: dict[str, Stage] = {}

        def add(stage: Stage) -> None:
            for needed in stage.needs.values() if not stage.lack else ():
                add(needed)
            ordered[stage.name] = stage

        for stage in filter(None, [*chosen, *later]):
            add(stage)
        return [stage for stage in ordered.values() if not stage.about.given]

    def _check_names(self) -> None:
        known = {
            x for kind in (Config, EnhancementConfig, PretrainingConfig) for x in key_names(kind)
        }
        described = self._written(TRANSFER)[1] if TRANSFER in self._sources else {}
        self._described = dict(_flattened(described))
        for key in self._shared | self._typed | self._described:
            if key not in known and key != f"data.{TRANSFER}":
                advice = suggest(key, [*known, f"data.{TRANSFER}"])
                raise InputError(f"{self.path}: unknown key '{key}'. {advice}")
        written = read_values(self.path).get("stages") or {}
        for name, keys in self._sources.items():
            look_up(written, name, "stage")
            if not _NAME.fullmatch(str(name)) or name in (CACHE, REPLACED, TABLES):
                raise InputError(f"{self.path}: '{name}' cannot name a stage's folder")
            if not isinstance(keys, dict | None):
                raise InputError(f"{self.path}: the stage {name} must be a mapping of keys")

    def _written(self, name: str, chain: tuple[str, ...] = ()) -> tuple[About, Keys]:
        """A stage's keys over those of the stages that it is like."""
        if name in chain:
            raise InputError(f"{self.path}: the stage {name} is like itself")
        source = with_keys({}, dict(_flattened(look_up(self._sources, name, "stage") or {})))
        facts = {x.name: source.pop(x.name) for x in dataclasses.fields(About) if x.name in source}
        keys: Keys = {}
        inherited: Keys = {}
        for parent in build(About, facts, f"{self.path}, stage {name}").like:
            others, more = self._written(parent, (*chain, name))
            keys = overlaid(keys, more)
            inherited |= {"recipe": others.recipe} if others.recipe else {}
            inherited |= {"corpus": others.corpus} if others.corpus == TRANSFER else {}
        return build(About, inherited | facts, str(self.path)), overlaid(keys, source)

    def _stage(self, name: str, chain: tuple[str, ...]) -> Stage:
        if name in chain:
            raise InputError(f"{self.path}: the stage {name} needs itself")
        if name not in self._made:
            about, keys = self._written(name)
            named = {key: keys[key] for key in _REFERENCES if str(keys.get(key)) in self._sources}
            needs = {key: self._stage(other, (*chain, name)) for key, other in named.items()}
            self._made[name] = self._configured(name, about, keys, needs)
        return self._made[name]

    def _transferred(self, row: Stage) -> Stage | None:
        """The row's recogniser, fine-tuned on the second corpus behind the same front-end.

        One that reads faces has none if that corpus has no video.
        """
        about = dataclasses.replace(row.about, corpus="transfer")
        needs = {**row.needs, "init": row}
        sees = isinstance(row.config, Config) and row.config.video.encoder
        if sees and self._transfer and not open_records(Path(self._transfer).expanduser()).reels:
            return None
        return self._configured(f"{row.name}-{TRANSFER}", about, self._written(row.name)[1], needs)

    def _configured(self, name: str, about: About, keys: Keys, needs: dict[str, Stage]) -> Stage:
        lack = next((each.lack for each in needs.values() if each.lack), "")
        if about.corpus == TRANSFER and not self._transfer:
            lack = f"data.{TRANSFER}=RECORDS"
        elif not (about.recipe or keys):
            lack = f"stages.{name}.given=MODEL"
        if about.given or lack:
            return Stage(name, about, self.out / name, None, needs, "" if about.given else lack)
        keys = keys | {key: each.model_for(about) for key, each in needs.items()}
        values = self._layered(name, about, keys)
        config = training_config(values, f"{self.path}, stage {name}")
        return Stage(name, about, self.out / name, config, needs)

    def _layered(self, name: str, about: About, keys: Keys) -> Keys:
        """The recipe, then the file's shared keys, the stage's, and those that were typed."""
        recipe = read_values(find_config(Path(about.recipe))) if about.recipe else {}
        own = overlaid(recipe, keys)
        set_by_stage = {"encoder": True} | dict(_flattened(own))
        taken = set(key_names(config_kind(own))) - {x for x in _SWITCHES if not set_by_stage.get(x)}
        taken -= {x for x in taken if x.startswith("hearing.") and not own.get("frontend")}

        def applied(values: Keys, more: Keys, without: Sequence[str] = ()) -> Keys:
            return with_keys(
                values, {k: v for k, v in more.items() if k in taken and k not in without}
            )

        apart = _OF_THE_CORPUS if about.corpus == TRANSFER else ()
        values = applied(recipe, {"data.cache": str(self.out / CACHE)} | self._shared, apart)
        values = overlaid(values, keys)
        if about.corpus == TRANSFER:
            values = applied(values, self._described | {"data.records": self._transfer})
        values = applied(values, self._typed, apart)
        lineage = self._lineage(name.removesuffix(f"-{TRANSFER}")) + [TRANSFER] * bool(apart)
        last = {k: v for each in lineage for k, v in _flattened(self._last.get(each, {}))}
        return applied(values, last, _REFERENCES)

    def _lineage(self, name: str) -> list[str]:
        return [*(x for parent in self._written(name)[0].like for x in self._lineage(parent)), name]


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """With sections' keys written as `section.key`."""
    for name, value in values.items():
        if isinstance(value, dict) and "." not in str(name):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        else:
            yield str(name), value
