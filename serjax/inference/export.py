"""`serjax export`: a model in one folder, and a program that runs it without serjax."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util
from jaxtyping import Array, Float, Int

from serjax.core.errors import InputError
from serjax.core.files import filling, require_unused
from serjax.inference.loading import load_enhancer, load_system
from serjax.inference.published import reference
from serjax.models.emotion import AUDIO
from serjax.runs.folder import Run
from serjax.runs.layout import HEARD_FILE, RUN_FILE
from serjax.runs.models import StoredModel, describe_model, find_model, save_model
from serjax.systems.recognition import System
from serjax.weights.checkpoint import lasting_name

PROGRAM_FILE = "program.jax"
_PLATFORMS = ("cpu", "cuda", "tpu")


def export(run: Path, out: Path, small: bool = False) -> None:
    """A `small` recogniser names its published encoder in place of the frozen weights."""
    require_unused(out)
    source = find_model(run)
    blueprint = describe_model(source)["blueprint"]
    with filling(out.resolve()) as folder:
        if "enhancer" in blueprint:
            model = StoredModel(blueprint, {}, load_enhancer(source).variables)
        elif small:
            system = load_system(source)
            published = reference(_encoder_name(source), system.frozen)
            model = StoredModel(blueprint, {}, system.trained, published=published)
        else:
            system = load_system(source)
            model = StoredModel(blueprint, {}, system.variables)
            if system.blueprint.modalities == (AUDIO,):
                (folder / PROGRAM_FILE).write_bytes(_program(system).serialize())
        shutil.copyfile(source / HEARD_FILE, folder / HEARD_FILE)
        save_model(folder, model, {})


def _encoder_name(model: Path) -> str:
    if not (model.resolve().parent / RUN_FILE).is_file():
        raise InputError(f"{model}: --small needs the run that trained it, which names its encoder")
    config = Run(model.resolve().parent).description()["config"]
    reads = config.get("text", {}).get("vectors") or config.get("video", {}).get("encoder")
    if reads or config["init"] or config["model"]["freeze"] != "encoder":
        raise InputError(
            f"{model}: --small needs model.freeze=encoder, with no init, text or video"
        )
    return lasting_name(config["encoder"])


def _program(system: System) -> jax.export.Exported:
    """From the weights by name, waveforms and lengths to probabilities, at any size."""
    portable = dataclasses.replace(system.blueprint.model, attention="xla", remat=False)
    model: Any = dataclasses.replace(system.blueprint, model=portable).module()
    window = model.encoder.config.front.window

    def probabilities(
        weights: dict[str, Array],
        waveform: Float[Array, "batch sample"],
        lengths: Int[Array, " batch"],
    ) -> Float[Array, "batch label"]:
        # Padding changes no score, and lets JAX prove that there is at least one frame.
        padded = jnp.pad(waveform, ((0, 0), (0, window)))
        variables = traverse_util.unflatten_dict(weights, sep="/")
        return jax.nn.softmax(model.apply(variables, padded, lengths).logits)

    batch, samples = jax.export.symbolic_shape("batch, samples")
    flat = traverse_util.flatten_dict(system.variables, sep="/")
    weights = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in flat.items()}
    waveform = jax.ShapeDtypeStruct((batch, samples), jnp.float32)
    lengths = jax.ShapeDtypeStruct((batch,), jnp.int32)
    return jax.export.export(jax.jit(probabilities), platforms=_PLATFORMS)(
        weights, waveform, lengths
    )
