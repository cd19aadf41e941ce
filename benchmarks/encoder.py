"""Times the encoder's float32 forward pass on a CPU against transformers on PyTorch.

python -m benchmarks.encoder SPEECH_FOLDER [--encoder NAME] [--clips N ...] [--trim]
"""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Contender, DisagreementError, race, report
from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.weights.checkpoint import Checkpoint

SECONDS = (3, 4)
OUR_AGREEMENT_DB = 80  # a relative error of 1e-4
# PyTorch's own float32 can miss 80 dB, which should not put it out of the race.
PEER_AGREEMENT_DB = 70

Clips = Sequence[np.ndarray]
Call = Callable[[], np.ndarray]  # gives the last hidden state's valid frames, clip after clip


def prepare_serjax(clips: Clips, encoder: str) -> Call:
    os.environ["JAX_PLATFORMS"] = "cpu"  # where the peer runs
    import jax

    from serjax.systems.encoders import load_encoder

    module, params = load_encoder(encoder)
    batch, lengths = _pad(clips)

    @jax.jit
    def encode(params: Any, batch: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
        output = module.apply({"params": params}, batch, lengths)
        return output.last_hidden_state, output.lengths

    return lambda: _valid_frames(*jax.device_get(encode(params, batch, lengths)))


def prepare_transformers(
    clips: Clips, encoder: str, way: Callable[[Any, Clips], np.ndarray], attention: str, dtype: str
) -> Call:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(
        encoder, attn_implementation=attention, dtype=getattr(torch, dtype)
    ).eval()
    # Otherwise the weight norm is worked out again on every call.
    torch.nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
    return functools.partial(torch.inference_mode()(way), model, [c.astype(dtype) for c in clips])


def _clip_by_clip(model: Any, clips: Clips) -> np.ndarray:
    import torch

    outputs = [model(torch.from_numpy(clip[None])).last_hidden_state[0] for clip in clips]
    return torch.cat(outputs).numpy()


def _padded_batch(model: Any, clips: Clips) -> np.ndarray:
    """Wrong for clips of unlike length if the front has a group norm, which sees the padding."""
    import torch

    batch, lengths = map(torch.from_numpy, _pad(clips))
    states = model(batch, attention_mask=_mask(lengths)).last_hidden_state
    return _valid_frames(states.numpy(), model._get_feat_extract_output_lengths(lengths).numpy())


def _front_by_clip(model: Any, clips: Clips) -> np.ndarray:
    """As much batching as a group norm allows: everything after the convolutional front."""
    import torch

    frames = [model.feature_extractor(torch.from_numpy(clip[None]))[0].T for clip in clips]
    lengths = torch.tensor([len(clip) for clip in frames])
    x = model.feature_projection(torch.nn.utils.rnn.pad_sequence(frames, batch_first=True))
    x = x[0] if isinstance(x, tuple) else x  # wav2vec 2.0 returns a pair, HuBERT does not
    states = model.encoder(x, attention_mask=_mask(lengths)).last_hidden_state
    return _valid_frames(states.numpy(), lengths.numpy())


def _mask(lengths: Any) -> Any:
    """None if nothing is padded, which lets attention take its fastest kernel."""
    import torch

    mask = torch.arange(lengths.max()) < lengths[:, None]
    return None if mask.all() else mask


def _pad(clips: Clips) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(clip) for clip in clips])
    return np.stack([np.pad(clip, (0, lengths.max() - len(clip))) for clip in clips]), lengths


def _valid_frames(states: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([state[:length] for state, length in zip(states, lengths, strict=True)])


def choose_clips(folder: Path, count: int) -> list[np.ndarray]:
    """A seeded draw from the folder's clips of the right length, each normalised."""
    from benchmarks.scenes import find_clips, read_clip  # too heavy for the workers to import

    paths, clips = find_clips(folder), []
    for index in np.random.default_rng(0).permutation(len(paths)):
        clip = read_clip(paths[index])
        if SECONDS[0] <= len(clip) / SAMPLE_RATE <= SECONDS[1]:
            clips.append((clip - clip.mean()) / np.sqrt(clip.var() + 1e-7))
        if len(clips) == count:
            return clips
    raise InputError(
        f"{folder}: has {len(clips)} clips of {SECONDS[0]} to {SECONDS[1]} s, not {count}"
    )


def measure(encoder: str, clips: Clips, rounds: int) -> str:
    def peer(label: str, way: Any, attention: str, dtype: str = "float32") -> Contender:
        prepare = functools.partial(
            prepare_transformers, encoder=encoder, way=way, attention=attention, dtype=dtype
        )
        return Contender("transformers", f"{label}, {attention}, {dtype}", prepare)

    ways = {"clip by clip": _clip_by_clip}
    if len(clips) > 1:
        ways |= {"padded batch": _padded_batch, "front by clip, then a batch": _front_by_clip}
    peers = [peer("clip by clip", _clip_by_clip, "sdpa", "float64")]  # the reference
    peers += [peer(*way, attention) for way in ways.items() for attention in ("sdpa", "eager")]
    ours = Contender(
        "serjax", "padded batch, float32", functools.partial(prepare_serjax, encoder=encoder)
    )

    outcome = race(clips, ours, peers, min_agreement_db=PEER_AGREEMENT_DB, rounds=rounds)
    if outcome.ours.agreement_db < OUR_AGREEMENT_DB:
        raise DisagreementError(
            f"serjax agrees with transformers in float64 to {outcome.ours.agreement_db:.1f} dB, "
            f"short of {OUR_AGREEMENT_DB} dB"
        )
    seconds = sum(map(len, clips)) / SAMPLE_RATE
    title = f"{encoder}, forward, a batch of {len(clips)} with {seconds:.1f} s of speech"
    return report(title, outcome, ["jax", "flax", "torch", "transformers"])


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.encoder", description=__doc__.splitlines()[0]
    )
    parser.add_argument("speech", type=Path, help="a folder with clips of 3 to 4 s")
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h", help="name or folder")
    parser.add_argument(
        "--clips", type=_count, nargs="+", default=[1, 8], help="batch sizes, one table each"
    )
    parser.add_argument(
        "--trim", action="store_true", help="cut clips to one length, so that nothing is padded"
    )
    parser.add_argument("--rounds", type=_count, default=7, help="timed calls of each finalist")
    options = parser.parse_args(arguments)
    try:
        Checkpoint(options.encoder).settings()  # fails here in words, and not in a worker
        pool = choose_clips(options.speech, max(options.clips))
        for count in options.clips:
            end = min(map(len, pool[:count])) if options.trim else None
            clips = [clip[:end] for clip in pool[:count]]
            print(measure(options.encoder, clips, options.rounds), end="\n\n", flush=True)
    except (InputError, DisagreementError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
