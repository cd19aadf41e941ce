"""Times ViT's forward pass on a CPU against transformers on PyTorch, at the same precision.

python -m benchmarks.vit RECORDS [--encoder NAME] [--frames N] [--dtype float32|bfloat16]
"""

import argparse
import functools
import os
from collections.abc import Callable

import numpy as np

from benchmarks.harness import Contender, race, report
from serjax.records.index import open_records

AGREEMENT_DB = {"float32": 80, "bfloat16": 20}


def prepare_serjax(pictures: np.ndarray, encoder: str, dtype: str) -> Callable[[], np.ndarray]:
    os.environ["JAX_PLATFORMS"] = "cpu"  # where the peer runs
    import jax

    from serjax import load_vit

    module, params = load_vit(encoder, dtype)
    encode = jax.jit(
        lambda p, x: module.apply({"params": p}, x).last_hidden_state.astype("float32")
    )
    return functools.partial(encode, params, pictures)


def prepare_transformers(
    pictures: np.ndarray, encoder: str, dtype: str, attention: str
) -> Callable[[], np.ndarray]:
    import torch
    import transformers

    from serjax.weights.checkpoint import Checkpoint
    from serjax.weights.vit import read_settings

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind, settings = getattr(torch, dtype), read_settings(Checkpoint(encoder))
    model = transformers.AutoModel.from_pretrained(
        encoder, attn_implementation=attention, dtype=kind
    )
    values = torch.tensor((pictures / 255 - settings["mean"]) / settings["deviation"], dtype=kind)
    values = values.permute(0, 3, 1, 2).contiguous()
    return torch.inference_mode()(lambda: model(values).last_hidden_state.float().numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("records", help="with faces")
    parser.add_argument("--encoder", default="google/vit-base-patch16-224")
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--dtype", choices=AGREEMENT_DB, default="float32")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    reel = open_records(options.records).reels["faces"]
    pictures = np.concatenate([reel.pictures(x, np.arange(1)) for x in range(options.frames)])
    chosen = {"encoder": options.encoder, "dtype": options.dtype}
    ours = Contender("serjax", options.dtype, functools.partial(prepare_serjax, **chosen))
    peers = [
        Contender("transformers", x, functools.partial(prepare_transformers, **chosen, attention=x))
        for x in ("sdpa", "eager")
    ]
    least = AGREEMENT_DB[options.dtype]
    outcome = race(pictures, ours, peers, min_agreement_db=least, rounds=options.rounds)
    title = f"{options.encoder}, forward, {options.frames} faces"
    print(report(title, outcome, ["jax", "flax", "torch", "transformers"]))


if __name__ == "__main__":
    main()
