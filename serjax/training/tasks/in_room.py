"""Naming the emotion of mixtures that are made inside the step, so that each is heard once.

The gradient can go on through a front-end, and the encoder can feed an enhancement head too.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Int, PRNGKeyArray

from serjax.core.batch import Batch
from serjax.dsp.mixing import MixingConfig, mix
from serjax.models.denoiser import Denoiser
from serjax.models.emotion import EmotionModel, levelled
from serjax.models.noise import example_keys
from serjax.models.trimming import Waveforms, trim
from serjax.parallel.devices import global_sum
from serjax.systems.recognition import merged
from serjax.training.step import Variables
from serjax.training.tasks.emotion import EmotionTask
from serjax.training.tasks.enhancement import Metrics

FIXED = "fixed"  # a collection of whole variable trees that the step reads and never changes
FRONTEND, DENOISER = "frontend", "denoiser"


@dataclasses.dataclass(frozen=True)
class InRoomTask:
    emotion: EmotionTask
    mixing: MixingConfig
    front_end: nn.Module | None  # None is the first microphone
    denoiser: Denoiser | None
    denoising: float  # the weight of its loss

    def extended(
        self, trained: Variables, frozen: Variables, front_end: Variables, tuned: bool, seed: int
    ) -> Variables:
        """A recogniser's trained variables, and all else that the step needs."""
        params = dict(trained["params"]) | ({FRONTEND: front_end["params"]} if tuned else {})
        fixed = {
            "recognizer": frozen,
            FRONTEND: {k: v for k, v in front_end.items() if not tuned or k != "params"},
        }
        variables = trained | {"params": params, FIXED: fixed}
        if self.denoiser:
            sound, length = jax.numpy.zeros((1, 1)), jax.numpy.ones(1, int)
            shapes = jax.eval_shape(self._encoded, variables, sound, length)
            encoded = jax.tree.map(lambda x: jax.numpy.zeros(x.shape, x.dtype), shapes)
            start = jax.jit(self.denoiser.init)(jax.random.key(seed), encoded, sound, sound, length)
            params[DENOISER] = start["params"]
        return variables

    def measure(
        self, variables: Variables, batch: Batch, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[Metrics, Variables]:
        mixing_key, dropout_key = jax.random.split(key)
        mixture = mix(batch.scenes, example_keys(mixing_key, rows), self.mixing)
        heard, lengths, model = mixture.audio[:, 0], mixture.lengths, self._model
        if self.front_end:
            estimates: Any = self.front_end.apply(
                front_end_of(variables), mixture.audio, lengths, mixture.cue
            )
            heard = estimates[:, -1]
        inputs = trim(heard, lengths) if model.trims else (heard, lengths)
        result: Any = model.apply(
            _whole(variables),
            *(*inputs, batch.sentences, rows, global_sum, batch.faces),
            method="classify",
            rngs={"dropout": dropout_key},
            mutable=("statistics", "intermediates"),
        )
        verdict, changed = result
        metrics, [encoded] = self.emotion.judge(verdict, batch), changed["intermediates"]["encoded"]
        if self.denoiser:
            metrics["denoising"] = self._denoise(
                variables, encoded, heard, mixture.target, lengths
            )[1]
            metrics["loss"] += self.denoising * metrics["denoising"]
        return metrics, {name: tree for name, tree in changed.items() if name == "statistics"}

    def denoised(self, variables: Variables, heard: Waveforms, lengths: Array) -> Waveforms:
        encoded = self._encoded(variables, heard, lengths)
        return self._denoise(variables, encoded, heard, heard, lengths)[0]

    def _denoise(self, variables: Variables, *inputs: Any) -> Any:
        denoiser: Any = self.denoiser
        return denoiser.apply({"params": variables["params"][DENOISER]}, *inputs)

    def _encoded(self, variables: Variables, heard: Waveforms, lengths: Array) -> Any:
        encoder, params = self._model.encoder, _whole(variables)["params"]["encoder"]
        return encoder.apply({"params": params}, levelled(heard, lengths, encoder.config), lengths)

    @property
    def _model(self) -> EmotionModel:
        """From the waveform on. A frozen encoder draws nothing at random, as in a cache."""
        model, encoder = self.emotion.model, self.emotion.model.encoder
        if model.freeze == "encoder":
            still = dict.fromkeys(("dropout", "attention_dropout", "layer_drop", "time_mask"), 0)
            encoder = encoder.clone(execution=dataclasses.replace(encoder.execution, **still))
        return model.clone(freeze="none", encoder=encoder)


def recognizer_of(variables: Variables) -> Variables:
    """Undoes `extended`."""
    params = {k: v for k, v in variables["params"].items() if k not in (FRONTEND, DENOISER)}
    return {k: v for k, v in variables.items() if k != FIXED} | {"params": params}


def front_end_of(variables: Variables) -> Variables:
    tuned = variables["params"].get(FRONTEND)
    return variables[FIXED][FRONTEND] | ({"params": tuned} if tuned else {})


def _whole(variables: Variables) -> Variables:
    return merged(variables[FIXED]["recognizer"], recognizer_of(variables))
