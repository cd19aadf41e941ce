"""A recogniser's model and variables, assembled from a config."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from flax import traverse_util

from serjax.core.audio import SAMPLE_RATE
from serjax.core.batch import MaybeFaces, MaybeSentences
from serjax.core.pictures import FACE_SHAPE
from serjax.models.emotion import AUDIO, EmotionModel, Freeze, modalities
from serjax.models.faces import FACE_HEADS
from serjax.models.fusion import Fusion, FusionConfig
from serjax.models.gcn import TextConfig, WordGcn
from serjax.models.heads import HEADS, HeadConfig
from serjax.models.transformer import Execution
from serjax.models.vit import FlaxVit
from serjax.systems.encoders import Architecture
from serjax.systems.sight import Sight
from serjax.text.lexicon import Lexicon
from serjax.text.transcripts import Transcripts
from serjax.weights.names import Params

Variables = dict[str, Any]

LEXICON = "lexicon"  # a collection that stays on the host
FACE_ENCODER = "face_encoder"


@dataclasses.dataclass(frozen=True)
class EncoderConfig(Execution):
    depth: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0  # the share of the encoder's layers


@dataclasses.dataclass(frozen=True)
class ModelConfig(EncoderConfig):
    """The `model` section of a recogniser's config."""

    freeze: Freeze = "front"
    trim: bool = False  # the silence at both ends
    calibrate: bool = False
    room_tone: bool = False  # for very clean recordings, in prediction


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a recogniser again, but its weights."""

    labels: tuple[str, ...]
    encoder: Architecture | None
    model: ModelConfig
    head: HeadConfig
    text: TextConfig | None = None
    fusion: FusionConfig = dataclasses.field(default_factory=FusionConfig)
    video: Sight | None = None

    @property
    def modalities(self) -> tuple[str, ...]:
        return modalities(self.encoder, self.text, self.video)

    def module(self) -> EmotionModel:
        config, count = self.model, len(self.labels)
        head: Any = self.encoder and HEADS[self.head.kind](self.head, count)
        encoder = self.encoder and self.encoder.module(config)
        text = WordGcn(self.text, count) if self.text else None
        fusion = Fusion(self.fusion) if len(self.modalities) > 1 else None
        sight: Any = self.video
        vit = sight and FlaxVit(sight.encoder, config)
        face_head: Any = sight and FACE_HEADS[sight.settings.head](sight.settings, count)
        flags = config.freeze, config.trim, config.calibrate
        return EmotionModel(encoder, head, *flags, text, fusion, vit, face_head)

    def initialise(
        self, encoder: Params, seed: int, lexicon: Lexicon | None = None, vit: Params | None = None
    ) -> Variables:
        """All variables: the given encoders' and lexicon's, and new ones for the rest."""
        model: Any = self.module()

        def head_inputs(params: Params) -> Any:
            encoded = model.encoder.apply({"params": params}, jnp.zeros((1, SAMPLE_RATE)))
            return model.head.summarise(encoded)

        shapes = jax.eval_shape(head_inputs, encoder) if self.encoder else (np.zeros(1),) * 2
        above = dataclasses.replace(self, model=dataclasses.replace(self.model, freeze="encoder"))
        start = jax.jit(functools.partial(above.module().init, method="classify"))
        zeros = [np.zeros(x.shape, x.dtype) for x in shapes]
        sentence, faces = self.sentence(lexicon, ""), self.no_faces()
        variables = dict(start(jax.random.key(seed), *zeros, sentence, faces=faces))
        if self.video:
            variables["params"][FACE_ENCODER] = vit
        if self.encoder:
            variables["params"]["encoder"] = encoder
        return variables | ({LEXICON: lexicon.arrays()} if lexicon else {})

    def no_faces(self) -> MaybeFaces:
        """What `summarise_faces` gives for one clip with no face, if the model reads faces."""
        if self.video is None:
            return ()
        model, picture = self.module(), np.zeros((1, *FACE_SHAPE), np.uint8)

        def summary() -> Any:
            frames = model.init_with_output(jax.random.key(0), picture, method="see")[0]
            return model.apply({}, frames[None], method="summarise_faces")

        shape = jax.eval_shape(summary)
        return np.zeros(shape.shape, shape.dtype)

    def transcripts(
        self, lexicon: Lexicon, texts: Sequence[str], names: Sequence[str]
    ) -> Transcripts:
        fourier = self.text is not None and self.text.filter == "fourier" and self.text.edges
        return Transcripts(lexicon, texts, names, fourier)

    def sentence(self, lexicon: Lexicon | None, text: str) -> MaybeSentences:
        """A batch of one, if the model reads words."""
        if lexicon is None:
            return ()
        return self.transcripts(lexicon, [text], ["the text"]).batch(np.arange(1), 1)


@dataclasses.dataclass(frozen=True, eq=False)
class System:
    """A blueprint with its variables, parted into those that training changes and the rest."""

    blueprint: Blueprint
    frozen: Variables
    trained: Variables

    @classmethod
    def part(cls, blueprint: Blueprint, variables: Variables) -> "System":
        prefix = (f"{LEXICON}/", *_FROZEN_PATHS[blueprint.model.freeze])
        if blueprint.video and blueprint.video.settings.freeze:
            prefix += (f"params/{FACE_ENCODER}/",)
        flat = traverse_util.flatten_dict(variables, sep="/")
        frozen = {path: value for path, value in flat.items() if path.startswith(prefix)}
        trained = {path: value for path, value in flat.items() if path not in frozen}
        return cls(
            blueprint, *(traverse_util.unflatten_dict(x, sep="/") for x in (frozen, trained))
        )

    @property
    def variables(self) -> Variables:
        return merged(self.frozen, self.trained)

    @functools.cached_property
    def frozen_digest(self) -> str:
        return digest(self.frozen)

    @property
    def frozen_encoder(self) -> Variables:
        """The speech encoder's frozen part."""
        encoder = self.frozen.get("params", {}).get("encoder")
        return {"params": {"encoder": encoder}} if encoder else {}

    @functools.cached_property
    def encoder_digest(self) -> str:
        is_all = self.blueprint.modalities == (AUDIO,)
        return self.frozen_digest if is_all else digest(self.frozen_encoder)

    @functools.cached_property
    def lexicon(self) -> Lexicon | None:
        variables = self.frozen | self.trained
        return Lexicon.from_arrays(variables[LEXICON]) if LEXICON in variables else None


_FROZEN_PATHS = {"encoder": ("params/encoder/",), "front": ("params/encoder/front/",), "none": ()}


def merged(first: Variables, second: Variables) -> Variables:
    flat = traverse_util.flatten_dict(first) | traverse_util.flatten_dict(second)
    return traverse_util.unflatten_dict(flat)


def without_lexicon(variables: Variables) -> Variables:
    return {name: tree for name, tree in variables.items() if name != LEXICON}


def digest(variables: Variables) -> str:
    hashed = hashlib.sha256()
    for path, value in sorted(traverse_util.flatten_dict(variables, sep="/").items()):
        hashed.update(path.encode())
        hashed.update(np.ascontiguousarray(value).data)
    return hashed.hexdigest()[:16]
