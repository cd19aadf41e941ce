"""Reads PyTorch checkpoints without PyTorch, and without running anything that they name."""

import collections
import dataclasses
import math
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


@dataclasses.dataclass(frozen=True)
class _Tensor:
    """Where a tensor lies in its storage. The older format puts storages after the pickle."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self, storages: dict[str, np.ndarray]) -> np.ndarray:
        values = storages[self.storage]
        if math.prod(self.shape) > values.size:
            raise ValueError("a tensor is larger than its storage")
        # Unlike as_strided, this constructor checks that the view stays inside the buffer.
        strides = [stride * values.itemsize for stride in self.strides]
        return np.ndarray(self.shape, values.dtype, values, self.offset * values.itemsize, strides)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storage_types: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *fields: _Tensor(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGE_TYPES:
                return name
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only tensors are allowed")

    def persistent_load(self, reference: tuple[Any, ...]) -> str:
        _, kind, key, *_ = reference
        self.storage_types[key] = np.dtype(_STORAGE_TYPES[kind])
        return key


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a state dict that `torch.save` wrote, in its zip or its older format.

    Those of a dict inside it, as under Real-ESRGAN's `params`, are named `params.NAME`.
    """
    state, storages = _read_zip(path) if zipfile.is_zipfile(path) else _read_legacy(path)
    inner = {k: v for k, v in state.items() if isinstance(v, dict)}
    flat = state | {f"{k}.{name}": item for k, v in inner.items() for name, item in v.items()}
    return {name: item.view(storages) for name, item in flat.items() if isinstance(item, _Tensor)}


def _read_zip(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 4 * path.stat().st_size:
            raise ValueError("it unpacks to far more than weights do")
        root = archive.namelist()[0].split("/")[0]
        with archive.open(f"{root}/data.pkl") as file:
            unpickler = _Unpickler(file)
            state = unpickler.load()
        return state, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            for key, dtype in unpickler.storage_types.items()
        }


def _read_legacy(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):  # a zip archive keeps its index at its end
            raise ValueError("it is cut short")
        magic, _version, _system = (_Unpickler(file).load() for _ in range(3))
        if magic != _LEGACY_MAGIC:
            raise ValueError("torch.save did not write it")
        unpickler = _Unpickler(file)
        state = unpickler.load()
        storages = {}
        for key in _Unpickler(file).load():
            dtype = unpickler.storage_types[key]
            left = path.stat().st_size - file.tell() - 8
            count = int.from_bytes(file.read(8), "little")
            if count * dtype.itemsize > left:
                raise ValueError("it is cut short")
            storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype)
        return state, storages
