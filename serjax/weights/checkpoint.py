"""A published checkpoint, in a folder or on the Hugging Face hub."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that safetensors asks it for)
import numpy as np
import safetensors

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.files import LFS_STUB, read_json
from serjax.weights.torch_file import read_torch_file

# Tensors are read on demand, so that layers that are not used cost nothing.
Tensors = dict[str, Callable[[], np.ndarray]]

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    name: str  # a folder, or a name on the hub

    def settings(self) -> dict[str, Any]:
        return read_json(self._require("config.json"))

    def vocabulary(self) -> dict[str, int]:
        return read_json(self._require("vocab.json"))

    def supported_settings(self, fixed: Mapping[str, Any]) -> dict[str, Any]:
        """The preprocessor's too. `fixed` has the only value that is built for some keys."""
        path = self._find("preprocessor_config.json")
        settings = (read_json(path) if path else {}) | self.settings()
        for key, supported in {**fixed, "sampling_rate": SAMPLE_RATE}.items():
            if settings.get(key, supported) != supported:
                raise InputError(f"{self.name}: {key}={settings[key]} is not supported")
        return settings

    def tensors(self) -> Tensors:
        path = self._require(*_WEIGHT_FILES)
        if path.suffix != ".json":
            return open_weights(path)
        homes = read_json(path).get("weight_map")
        if not isinstance(homes, dict):
            raise InputError(f"{path}: has no weight_map from tensors to files")
        shards = sorted(set(map(str, homes.values())))
        return {k: v for shard in shards for k, v in open_weights(self._require(shard)).items()}

    def _require(self, *names: str) -> Path:
        if path := next(filter(None, map(self._find, names)), None):
            return path
        raise InputError(f"{self.name}: the checkpoint has no {' or '.join(names)}")

    def _find(self, name: str) -> Path | None:
        folder = Path(self.name).expanduser()
        if folder.is_file():
            raise InputError(f"{self.name}: is a file; give the folder that holds config.json")
        if not folder.is_dir():
            return _download(self.name, name)
        return folder / name if (folder / name).is_file() else None


def lasting_name(name: str) -> str:
    """A checkpoint's name that holds in any working directory."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def hub_file(name: str) -> Path:
    """The local copy of `OWNER/REPOSITORY/FILE`."""
    *repository, file = name.split("/", 2)
    if len(repository) == 2 and (path := _download("/".join(repository), file)):
        return path
    raise InputError(f"{name}: no such file, here or on the hub")


def _download(repository: str, name: str) -> Path | None:
    """The cached copy comes first, so a model stays the same and works with no network."""
    import huggingface_hub
    from huggingface_hub import errors

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, name)
        if cached is not None:  # a path, or the cache's note that the hub has no such file
            return Path(cached) if isinstance(cached, str) else None
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.HFValidationError as error:
        raise InputError(f"{repository}: no such folder, and not a name on the hub") from error
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"{repository}: no such folder, and the hub did not give its {name}: {cause}"
        ) from error


def open_weights(path: Path) -> Tensors:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with path.open("rb") as start:
            if start.read(len(LFS_STUB)) == LFS_STUB:
                raise ValueError("it is a Git LFS stub; fetch it with `git lfs pull`")
        if path.suffix == ".safetensors":
            file = safetensors.safe_open(path, framework="numpy")
            return {name: functools.partial(file.get_tensor, name) for name in file.keys()}  # noqa: SIM118
        return {name: tensor.view for name, tensor in read_torch_file(path).items()}
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path}: refused as a checkpoint: {error}") from error
