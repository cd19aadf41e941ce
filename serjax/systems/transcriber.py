"""Speech to words, by a published CTC head on our own encoder."""

import itertools
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from serjax.core.errors import InputError
from serjax.models.basics import Linear, valid_steps
from serjax.models.emotion import levelled
from serjax.models.transformer import Execution
from serjax.systems.encoders import load_pretrained
from serjax.weights.checkpoint import Checkpoint
from serjax.weights.names import fill, linear


class CtcModel:
    def __init__(self, name: str) -> None:
        checkpoint = Checkpoint(name)
        settings, tensors = checkpoint.settings(), checkpoint.tensors()
        if "lm_head.weight" not in tensors:
            raise InputError(f"{name}: has no CTC head, so it cannot transcribe")
        architecture, encoder = load_pretrained(name)
        module: Any = architecture.module(Execution())
        head, blank = Linear(settings["vocab_size"]), settings.get("pad_token_id", 0)
        frames = np.zeros((1, module.config.block.width), np.float32)
        shapes = {"head": jax.eval_shape(head.init, jax.random.key(0), frames)["params"]}
        self._params = {"encoder": encoder} | fill(shapes, tensors, linear("head", "lm_head"), name)
        self._letters = {
            number: "" if number == blank or letter[:1] + letter[-1:] in ("<>", "[]") else letter
            for letter, number in checkpoint.vocabulary().items()
        }

        def likeliest(params: Any, waveform: jax.Array, lengths: jax.Array) -> jax.Array:
            waveform = levelled(waveform, lengths, module.config)
            encoded = module.apply({"params": params["encoder"]}, waveform, lengths)
            logits: Any = head.apply({"params": params["head"]}, encoded.last_hidden_state)
            valid = valid_steps(encoded.lengths, logits.shape[1])
            return jax.numpy.where(valid, logits.argmax(axis=-1), blank)

        self._likeliest = jax.jit(likeliest)

    def __call__(self, batch: tuple[np.ndarray, np.ndarray]) -> Int[jax.Array, "batch frame"]:
        """Each frame's likeliest letter, for waveforms and their lengths."""
        return self._likeliest(self._params, *batch)

    def spell(self, frames: Int[np.ndarray, " frame"]) -> str:
        """Greedy decoding: repeats are joined, then blanks dropped. `|` is a space."""
        letters = (self._letters.get(x, "") for x, _ in itertools.groupby(frames.tolist()))
        return " ".join("".join(letters).replace("|", " ").split())
