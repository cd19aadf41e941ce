"""What each fit of a run starts from: published weights, or an earlier run."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import traverse_util

from serjax.core.errors import InputError, name_some
from serjax.core.progress import notify
from serjax.experiments.config import Config
from serjax.experiments.heard import Heard, familiar_speakers, leaked_speakers, read_heard
from serjax.experiments.splits import Fold, Selection
from serjax.inference.loading import load_adapted, load_system
from serjax.runs.layout import FINAL, MODEL_FILE, RUN_FILE, fold_name
from serjax.runs.models import describe_model, find_model
from serjax.systems.encoders import Architecture, load_pretrained
from serjax.systems.recognition import FACE_ENCODER, LEXICON, Blueprint, System, Variables, digest
from serjax.systems.sight import Sight, load_vit
from serjax.text.lexicon import Lexicon
from serjax.text.tokens import MARKS, tokenize
from serjax.text.vectors import Vectors, load_vectors
from serjax.weights.checkpoint import lasting_name
from serjax.weights.names import Params

_LEAST_COVERAGE = 0.2  # of a corpus's running words


@dataclasses.dataclass(frozen=True)
class Origins:
    """The model that `init` or `frontend` gives a fold: its twin's, if that heard the corpus."""

    init: str | None
    selection: Selection

    def of(self, fold: Fold | None) -> Path | None:
        """`None` stands for the final fit."""
        if self.init is None:
            return None
        run = Path(self.init).expanduser()
        if run.is_file():  # a published enhancer
            return run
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
        if leaked := leaked_speakers(read_heard(model), self.selection.records, fold):
            raise InputError(
                f"{model}: was trained on {name_some(sorted(leaked))}, whom fold {fold.number} "
                "tests. Train it on the same folds, or on other speakers"
            )
        return model

    def _familiar(self, model: Path) -> set[str]:
        return familiar_speakers(read_heard(model), self.selection.records)


class Earlier(NamedTuple):
    architecture: Architecture | None
    encoder: Params
    system: System | None  # if it is a recogniser
    heard: Heard


def load_earlier(model: Path | None, encoder: str | None, depth: float) -> Earlier:
    """If an `encoder` is wanted and the model has none, it is the published one."""
    earlier: Any = None
    if model:
        adapted = "units" in describe_model(model)["blueprint"]
        earlier = load_adapted(model) if adapted else load_system(model)
    rest = earlier if isinstance(earlier, System) else None, read_heard(model) if model else {}
    if encoder is None:
        return Earlier(None, {}, *rest)
    if earlier is None or earlier.blueprint.encoder is None:
        return Earlier(*load_pretrained(encoder, depth), *rest)
    if earlier.blueprint.model.depth != depth:
        raise InputError(
            f"{model}: to start from it, set model.depth={earlier.blueprint.model.depth}"
        )
    return Earlier(earlier.blueprint.encoder, earlier.variables["params"]["encoder"], *rest)


@dataclasses.dataclass(frozen=True)
class Start:
    system: System
    heard: Heard

    def identity(self) -> dict[str, str]:
        """Of what was given alone: new random values differ between versions of JAX."""
        variables = self.system.variables
        given = {"encoder": variables["params"].get("encoder"), "lexicon": variables.get(LEXICON)}
        given["ViT"] = variables["params"].get(FACE_ENCODER)
        return {f"the {name}'s digest": digest(tree) for name, tree in given.items() if tree}


class Starts:
    def __init__(self, config: Config, selection: Selection) -> None:
        self._config, self._selection = config, selection
        self.origins = Origins(config.init, selection)
        self._load = functools.lru_cache(maxsize=1)(self._load_afresh)

    def of(self, fold: Fold | None) -> Start:
        return self._load(self.origins.of(fold))

    def _load_afresh(self, model: Path | None) -> Start:
        config, text, lexicon = self._config, None, None
        if config.text.vectors:
            transcriber = lasting_name(config.text.transcriber)
            text = dataclasses.replace(config.text, vectors=None, transcriber=transcriber)
            lexicon = self._lexicon
        earlier = load_earlier(model, config.encoder, config.model.depth)
        sight, vit = self._sight(earlier.system)
        sections = config.model, config.head, text, config.fusion, sight
        blueprint = Blueprint(self._selection.labels, earlier.architecture, *sections)
        before = earlier.system
        kept = _parts_in_common(before.blueprint, blueprint) if before else []
        if before and before.lexicon and "text" in kept:
            old = before.lexicon
            lexicon = Lexicon.looked_up(self._vectors, [*old.words, *self._lexicon.words])
            if not np.array_equal(lexicon.vectors[: len(old.words)], old.vectors):
                notify(f"{model}: read other word vectors, so the GCN starts afresh")
                lexicon, kept = self._lexicon, [part for part in kept if part.endswith("head")]
        variables: Variables = blueprint.initialise(earlier.encoder, config.seed, lexicon, vit)
        if before and kept:
            more = dataclasses.replace(blueprint, labels=(*blueprint.labels, ""))
            wider = jax.eval_shape(lambda: more.initialise(earlier.encoder, 0, lexicon))
            variables = _carried_over(before, blueprint.labels, kept, variables, wider)
        return Start(System.part(blueprint, variables), earlier.heard)

    def _sight(self, before: System | None) -> tuple[Sight | None, Params | None]:
        """An earlier model's ViT takes the place of the published one, as its encoder does."""
        video = self._config.video
        if video.encoder is None:
            return None, None
        rate = self._selection.records.reels["faces"].rate
        settings = dataclasses.replace(video, encoder=None)
        if before and (old := before.blueprint.video):
            if (old.settings.pixels, old.settings.layers) != (video.pixels, video.layers):
                raise InputError(f"{self._config.init}: set its video.pixels and video.layers")
            return Sight(old.encoder, settings, rate), before.variables["params"][FACE_ENCODER]
        module, params = load_vit(video.encoder, pixels=video.pixels, layers=video.layers)
        return Sight(module.config, settings, rate), params

    @functools.cached_property
    def _vectors(self) -> Vectors:
        return load_vectors(str(self._config.text.vectors))

    @functools.cached_property
    def _lexicon(self) -> Lexicon:
        """One for all folds. A split's test transcripts have no part in it."""
        config, records, rows = self._config.text, self._selection.records, self._selection.examples
        self._selection.require_text()
        rows = rows[records.splits[rows] != "test"]
        texts = list(map(tokenize, records.texts[rows], records.paths[rows]))
        known = set(self._vectors.words)
        found = [token in known for text in texts for token in text if token not in MARKS]
        if sum(found) <= _LEAST_COVERAGE * len(found):
            raise InputError(
                f"{config.vectors}: has vectors for only {sum(found)} of the {len(found)} words in "
                f"{records.folder}. Choose vectors of its language"
            )
        return Lexicon.gather(self._vectors, texts, config.vocabulary, config.learned_words)


def _parts_in_common(before: Blueprint, now: Blueprint) -> list[str]:
    """Those whose weights carry over: they have the same settings, dropout apart."""

    def shapes(blueprint: Blueprint) -> dict[str, dict[str, Any]]:
        ignored = ("dropout", "word_dropout", "modality_dropout", "transcriber", "freeze")
        configs = {
            "head": blueprint.encoder and blueprint.head,
            "text": blueprint.text,
            "face_head": blueprint.video and blueprint.video.settings,
            "fusion": blueprint.fusion,
        }
        return {
            part: {key: value for key, value in vars(config).items() if key not in ignored}
            for part, config in configs.items()
            if config
        }

    old, new = shapes(before), shapes(now)
    return [part for part in new if old.get(part) == new[part] and (part != "fusion" or old == new)]


def _carried_over(
    before: System, labels: Sequence[str], parts: list[str], fresh: Variables, wider: Variables
) -> Variables:
    """Output layers keep their shared labels' columns. They are what grows in a `wider` model."""
    old, new, grown = map(traverse_util.flatten_dict, (before.variables, fresh, wider))
    shared = [label for label in labels if label in before.blueprint.labels]
    here, there = ([names.index(x) for x in shared] for names in (labels, before.blueprint.labels))
    for path in old.keys() & new.keys():
        if path[0] not in ("params", "statistics") or path[1] not in parts:
            continue
        if grown[path].shape == new[path].shape:
            new[path] = old[path]
        else:
            new[path] = np.array(new[path])
            new[path][..., here] = np.asarray(old[path])[..., there]
    return traverse_util.unflatten_dict(new)
