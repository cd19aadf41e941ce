"""Speech emotion recognition for noisy, crowded rooms.

The public names load on first use, so that `import serjax` is instant and takes no device.
"""

import importlib
from typing import Any

_HOMES = {
    "InputError": "serjax.core.errors",
    "Moment": "serjax.inference.recognizer",
    "Prediction": "serjax.inference.recognizer",
    "Recognizer": "serjax.inference.recognizer",
    "enhance": "serjax.inference.enhancer",
    "load_encoder": "serjax.systems.encoders",
    "load_vit": "serjax.systems.sight",
    "make_cropper": "serjax.systems.cropping",
}
__all__ = [
    "InputError",
    "Moment",
    "Prediction",
    "Recognizer",
    "dsp",
    "enhance",
    "load_encoder",
    "load_vit",
    "make_cropper",
]


def __getattr__(name: str) -> Any:
    if name == "dsp":
        return importlib.import_module("serjax.dsp")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'serjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
