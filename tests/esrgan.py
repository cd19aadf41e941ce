"""The compact Real-ESRGAN's weights, from the float16 ncnn copy that the test data holds."""

import numpy as np
import safetensors.numpy


def convert_ncnn(source, target):
    """Writes them under the official file's names."""
    data, place, tensors = source.read_bytes(), 0, {}

    def read(dtype, *shape):
        nonlocal place
        values = np.frombuffer(data, dtype, np.prod(shape), place).reshape(shape)
        place += values.nbytes
        return values.astype(np.float32)

    for layer in range(34):
        inputs, outputs = 64 if layer else 3, 48 if layer == 33 else 64
        place += 4  # a tag that says float16
        tensors[f"params.body.{2 * layer}.weight"] = read("<f2", outputs, inputs, 3, 3)
        tensors[f"params.body.{2 * layer}.bias"] = read("<f4", outputs)
        if layer < 33:
            tensors[f"params.body.{2 * layer + 1}.weight"] = read("<f4", outputs)
    assert place == len(data)
    safetensors.numpy.save_file(tensors, target)
    return target
