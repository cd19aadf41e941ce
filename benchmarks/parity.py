"""Checks a speech encoder's checkpoint in serjax against transformers on PyTorch.

    python -m benchmarks.parity NAME_OR_FOLDER [CLIP ...]

The reference is PyTorch in float64, since its own float32 can be off by more than the limit.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.signal

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.media.audio import read_audio, resample
from serjax.systems.encoders import load_encoder

LIMIT = 1e-4

States = dict[str, np.ndarray]  # one clip's hidden states, by name


class Errors(NamedTuple):
    """The norm of a difference over the norm of its reference, for the worst clip."""

    against_float64: float
    padded_against_alone: float
    against_float32: float
    torch_float32_against_float64: float

    @property
    def passed(self) -> bool:
        return self.against_float64 <= LIMIT and self.padded_against_alone <= LIMIT


def compare(name: str, clips: Sequence[np.ndarray]) -> dict[str, Errors]:
    """The errors of each hidden state, on 16 kHz clips."""
    module, params = load_encoder(name)
    window = module.config.front.window
    if min(map(len, clips)) < window:
        raise InputError(f"transformers cannot encode a clip of under {window} samples")
    if module.config.normalize_waveform:
        clips = [module.config.level * (x - x.mean()) / np.sqrt(x.var() + 1e-7) for x in clips]
    clips = [clip.astype(np.float32) for clip in clips]

    alone, padded = _run_serjax(module, params, clips)
    single, double = _run_transformers(name, clips)
    pairs = [(alone, double), (padded, alone), (alone, single), (single, double)]
    return {state: Errors(*(_worst(state, *pair) for pair in pairs)) for state in double[0]}


def report(errors: dict[str, Errors]) -> str:
    lines = [
        "| Hidden state | Against torch float64 | Padded against alone "
        "| Against torch float32 | torch float32 against float64 |",
        "|---|---|---|---|---|",
    ]
    for state, row in errors.items():
        lines.append(f"| {state} | {' | '.join(f'{error:.1e}' for error in row)} |")
    failed = [state for state, row in errors.items() if not row.passed]
    verdict = f"FAILED at {', '.join(failed)}" if failed else "Passed"
    return "\n".join([*lines, "", f"{verdict}. The first two columns must be within {LIMIT:.0e}."])


def _run_serjax(
    module: Any, params: Any, clips: Sequence[np.ndarray]
) -> tuple[list[States], list[States]]:
    """Each clip alone, and all in one batch with loud noise for padding."""
    apply = jax.jit(module.apply)

    def encode(batch: np.ndarray, lengths: list[int]) -> list[States]:
        # An accelerator's default products keep only 8 to 11 bits.
        with jax.default_matmul_precision("highest"):
            output = jax.device_get(apply({"params": params}, batch, np.array(lengths)))
        states = _by_name(output.hidden_states, output.last_hidden_state)
        return [
            {name: state[row, :frames] for name, state in states.items()}
            for row, frames in enumerate(output.lengths)
        ]

    lengths = [len(clip) for clip in clips]
    shape = len(clips), max(lengths) + SAMPLE_RATE // 2
    batch = np.random.default_rng(0).normal(0, 100, shape).astype(np.float32)
    for row, clip in zip(batch, clips, strict=True):
        row[: len(clip)] = clip
    return [encode(clip[None], [len(clip)])[0] for clip in clips], encode(batch, lengths)


def _run_transformers(name: str, clips: Sequence[np.ndarray]) -> tuple[list[States], list[States]]:
    """Each clip alone, in float32 and in float64."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()  # it would list the tensors of a task's head
    transformers.logging.disable_progress_bar()
    folder = Path(name).expanduser()
    source = folder if folder.is_dir() else name
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).eval()
    is_whisper = model.config.model_type == "whisper"

    def encode(clip: np.ndarray) -> States:
        with torch.inference_mode():
            if is_whisper:
                output = _whisper_unpadded(model.encoder, clip)
            else:
                output = model(torch.tensor(clip[None]).to(model.dtype), output_hidden_states=True)
        hidden, last = output.hidden_states, output.last_hidden_state
        # Some releases put a pre-norm encoder's closing norm on the last block's output too.
        if (is_whisper or model.config.do_stable_layer_norm) and torch.equal(hidden[-1], last):
            hidden = hidden[:-1]
        return {name: state[0].numpy() for name, state in _by_name(hidden, last).items()}

    single = [encode(clip) for clip in clips]
    model.double()
    return single, [encode(clip) for clip in clips]


def _whisper_unpadded(encoder: Any, clip: np.ndarray) -> Any:
    """transformers insists on 30 s, unless its position table is cut to the clip."""
    import torch
    import transformers

    extract = transformers.WhisperFeatureExtractor(encoder.config.num_mel_bins)
    mel = extract(clip, sampling_rate=SAMPLE_RATE, padding=False, return_tensors="pt")
    features = mel.input_features.to(encoder.dtype)
    table, most = encoder.embed_positions, encoder.config.max_source_positions
    frames = (features.shape[-1] + 1) // 2
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(table.weight[:frames])
    # It checks for twice this many columns, and a clip may have an odd number.
    vars(encoder.config)["max_source_positions"] = features.shape[-1] / 2
    output = encoder(features, output_hidden_states=True)
    encoder.embed_positions, encoder.config.max_source_positions = table, most
    return output


def _by_name(hidden: Sequence[Any], last: Any) -> dict[str, Any]:
    return {str(index): state for index, state in enumerate(hidden)} | {"last": last}


def _worst(state: str, outputs: list[States], references: list[States]) -> float:
    errors = [
        np.linalg.norm(output[state] - reference[state]) / np.linalg.norm(reference[state])
        for output, reference in zip(outputs, references, strict=True)
    ]
    return float(np.max(errors))  # unlike max, this keeps a NaN


def _read(path: Path) -> np.ndarray:
    audio, rate = read_audio(path)
    return resample(audio[0], rate, SAMPLE_RATE)


def _speech_shaped_noise(seconds: float) -> np.ndarray:
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    noise = np.random.default_rng(len(time)).normal(0, 0.02, len(time))
    return scipy.signal.lfilter([1], [1, -0.9], noise) * np.sin(10 * time) ** 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 1 if an error is above the limit, and with 2 on bad input."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.parity", description=__doc__.splitlines()[0]
    )
    parser.add_argument("checkpoint", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("clips", nargs="*", type=Path, help="default: speech-shaped noise")
    options = parser.parse_args(arguments)
    try:
        clips = [_read(path) for path in options.clips] or [_speech_shaped_noise(2)]
        errors = compare(options.checkpoint, clips)
    except InputError as error:
        parser.error(str(error))
    print(report(errors))
    return 0 if all(row.passed for row in errors.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
