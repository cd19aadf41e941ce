"""How Real-ESRGAN's official files name their tensors."""

import re
from pathlib import Path

from serjax.core.errors import InputError
from serjax.weights.checkpoint import Tensors, open_weights
from serjax.weights.names import Rule, convolution

RULES = [
    *convolution(r"body_(\d+)_(rdb\d)/(conv\d)", r"body.\1.\2.\3"),
    *convolution(r"body_(\d+)", r"body.\1"),
    Rule(r"slopes_(\d+)", (r"body.\1.weight",)),
    *convolution(r"(conv_\w+)", r"\1"),
]


def read_generator(path: Path) -> tuple[Tensors, str, dict[str, int]]:
    """Its tensors, which network it is, and that one's sizes. Averaged weights come first."""
    found = open_weights(path)
    prefix = next(
        (x for x in ("params_ema.", "params.") if any(k.startswith(x) for k in found)), ""
    )
    tensors = {k.removeprefix(prefix): v for k, v in found.items() if k.startswith(prefix)}
    last = max((int(x[1]) for k in tensors if (x := re.match(r"body\.(\d{1,3})\.", k))), default=0)
    if "conv_first.weight" in tensors and "body.0.rdb1.conv1.weight" in tensors:
        width, growth = (len(tensors[f"{x}.weight"]()) for x in ("conv_first", "body.0.rdb1.conv1"))
        return tensors, "rrdb", {"width": width, "blocks": last + 1, "growth": growth}
    if "body.0.weight" in tensors:
        return (
            tensors,
            "compact",
            {"width": len(tensors["body.0.weight"]()), "layers": last // 2 - 1},
        )
    raise InputError(f"{path}: holds neither of Real-ESRGAN's generators")
