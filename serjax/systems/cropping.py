"""What finds and crops faces, from a user's choices."""

import functools
import threading
from pathlib import Path
from typing import get_args

from serjax.core.errors import InputError, look_up
from serjax.media.crops import Cropper, Mode
from serjax.media.tracking import Detector
from serjax.weights.checkpoint import hub_file

YUNET = "opencv/face_detection_yunet/face_detection_yunet_2023mar.onnx"


def load_detector(name: str | None = None) -> Detector:
    """From a file, or from the hub's `OWNER/REPOSITORY/FILE`."""
    path = Path(name or YUNET).expanduser()
    return Detector(path if path.exists() or path.is_absolute() else hub_file(name or YUNET))


def make_cropper(
    mode: str = "auto", detector: str | None = None, upscaler: str | None = None, fetch: bool = True
) -> Cropper:
    """With no `detector` and no leave to `fetch` one, only ready-cropped video has faces."""
    chosen = look_up({name: name for name in get_args(Mode)}, mode, "choice of --faces")
    upscale = None
    if upscaler:
        from serjax.systems.upscaling import load_upscaler  # which imports JAX

        upscale = load_upscaler(Path(upscaler).expanduser())
    if detector or mode == "detect":
        loaded = load_detector(detector)
        return Cropper(chosen, lambda: loaded, upscale)
    return Cropper(chosen, _FromTheHub() if fetch else None, upscale)


class _FromTheHub:
    """It is asked for once, and only if some video needs it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __call__(self) -> Detector:
        with self._lock:
            if isinstance(self._outcome, InputError):
                raise InputError(
                    f"name a YuNet file with --detector to find its faces ({self._outcome})"
                )
            return self._outcome

    @functools.cached_property
    def _outcome(self) -> Detector | InputError:
        try:
            return load_detector()
        except InputError as error:
            return error
