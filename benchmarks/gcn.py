"""GCN training in sentences a second, graph building included, beside the same in PyTorch.

python -m benchmarks.gcn MELD_RECORDS VECTORS [--epochs 10]

Both tools get the same batches, which hold sentences of like length, and the same tokeniser.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from serjax.core.tables import aligned_text
from serjax.experiments.inputs import Inputs
from serjax.models.gcn import TextConfig
from serjax.models.heads import HeadConfig
from serjax.parallel.devices import replicate
from serjax.records.clips import empty_clips
from serjax.records.index import open_records
from serjax.records.order import TrainingOrder, bucket_sizes
from serjax.systems.recognition import Blueprint, ModelConfig, without_lexicon
from serjax.text.lexicon import Lexicon
from serjax.text.tokens import tokenize
from serjax.text.transcripts import Transcripts
from serjax.text.vectors import load_vectors
from serjax.training.config import TrainConfig
from serjax.training.optimizer import make_optimizer
from serjax.training.step import TrainState, make_step
from serjax.training.tasks.emotion import EmotionTask

BATCH, BUCKETS, ROUNDS = 128, 8, 3
TRAIN = TrainConfig(schedule="constant", warmup=0)

Build = Callable[[], tuple[Transcripts, TrainingOrder, range]]


def ours(blueprint: Blueprint, lexicon: Lexicon, build: Build, labels: np.ndarray) -> Any:
    optimizer = make_optimizer(TRAIN)
    step = make_step(EmotionTask(blueprint.module(), TRAIN), optimizer, seed=0)
    start = without_lexicon(blueprint.initialise({}, 0, lexicon))

    def train() -> float:
        transcripts, order, steps = build()
        state = replicate(TrainState(np.int32(0), start, optimizer.init(start["params"])))
        losses = []
        for batch in Inputs(empty_clips(transcripts.lengths), transcripts, None).batches(
            order, steps, labels
        ):
            state, metrics = step(state, batch)
            losses.append(metrics["loss"])
        return float(np.mean(jax.device_get(losses[-order.steps_per_epoch :])))

    return train


class TorchGcn(torch.nn.Module):
    """Dense and padded. A path's product needs only shifts, which beat a scatter."""

    def __init__(self, config: TextConfig, inputs: int, labels: int) -> None:
        super().__init__()
        self.config, linear, width = config, torch.nn.Linear, config.width
        self.layers = torch.nn.ModuleList(
            torch.nn.Sequential(linear(size, width), torch.nn.ReLU(), linear(width, width))
            if config.filter == "fourier"
            else linear((config.order + 1) * size, width)
            for size in [inputs, *[width] * (config.layers - 1)]
        )
        self.classifier = linear(width, labels)

    def forward(self, x: Any, lengths: Any, bases: Any) -> Any:
        real = (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
        if self.config.filter == "fourier":
            for layer in self.layers:
                x = torch.relu(bases @ layer(bases.mT @ x))
            return self.classifier(x.sum(1))
        pad, unit = torch.nn.functional.pad, torch.nn.functional.normalize(x, dim=2)
        weights = (unit[:, 1:] * unit[:, :-1]).sum(2, keepdim=True).clamp(0.05, 1) * real[:, 1:]
        scales = (pad(weights, (0, 0, 1, 0)) + pad(weights, (0, 0, 0, 1))).clamp(min=0.05).rsqrt()
        edges = -weights * scales[:, 1:] * scales[:, :-1]

        def propagate(x: Any) -> Any:
            return pad(edges * x[:, :-1], (0, 0, 1, 0)) + pad(edges * x[:, 1:], (0, 0, 0, 1))

        for layer in self.layers:
            terms = [x, propagate(x)]
            while len(terms) <= self.config.order:
                terms.append(2 * propagate(terms[-1]) - terms[-2])
            x = torch.relu(layer(torch.cat(terms, 2))) * real
        return self.classifier(x.sum(1))


def peer(
    config: TextConfig, lexicon: Lexicon, build: Build, labels: np.ndarray, threads: int
) -> float:
    torch.set_num_threads(threads)
    transcripts, order, steps = build()
    model, losses = TorchGcn(config, lexicon.vectors.shape[1], labels.max() + 1), []
    optimizer = torch.optim.AdamW(model.parameters(), TRAIN.learning_rate, fused=True)
    for plan in map(order, steps):
        # It compiles nothing, so it need pad only to the batch's longest.
        size = max(transcripts.lengths[plan.clips].max(), 1)
        batch = transcripts.batch(plan.clips, len(plan.clips), size)
        vectors, lengths, bases = map(torch.from_numpy, batch[1:])
        logits = model(vectors.float(), lengths, bases)
        loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels[plan.clips]))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return statistics.mean(losses[-order.steps_per_epoch :])


def measure(records: str, vectors: str, epochs: int) -> str:
    opened = open_records(records)
    texts = opened.texts[opened.splits == "train"].tolist()
    names, labels = np.unique(opened.labels[opened.splits == "train"], return_inverse=True)
    lexicon = Lexicon.gather(load_vectors(vectors), map(tokenize, texts), 0)
    rows = [["Filter", "Tool", "Sentences a second", "First call", "Last epoch's loss"]]
    for config in (TextConfig(filter="fourier"), TextConfig(filter="chebyshev")):
        blueprint = Blueprint(tuple(names), None, ModelConfig(), HeadConfig(), config)

        def build(blueprint: Blueprint = blueprint) -> tuple[Transcripts, TrainingOrder, range]:
            transcripts = blueprint.transcripts(lexicon, texts, texts)
            clips, sizes = (
                empty_clips(transcripts.lengths),
                bucket_sizes(transcripts.lengths, BUCKETS),
            )
            order = TrainingOrder(clips, clips.owners, sizes, BATCH, seed=0)
            return transcripts, order, range(epochs * order.steps_per_epoch)

        tools = {"serjax": ours(blueprint, lexicon, build, labels)}
        for threads in sorted({1, torch.get_num_threads()}):
            tools[f"PyTorch, {threads} threads"] = functools.partial(
                peer, config, lexicon, build, labels, threads
            )
        seconds: dict[str, list[float]] = {name: [] for name in tools}
        losses = {}
        for _ in range(1 + ROUNDS):
            for name, train in tools.items():
                start, losses[name] = time.perf_counter(), train()
                seconds[name].append(time.perf_counter() - start)
        for name, (first, *later) in seconds.items():
            rate = epochs * len(texts) / statistics.median(later)
            rows.append(
                [config.filter, name, f"{rate:,.0f}", f"{first:.1f} s", f"{losses[name]:.2f}"]
            )
    return aligned_text(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records")
    parser.add_argument("vectors")
    parser.add_argument("--epochs", type=int, default=10)
    print(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
