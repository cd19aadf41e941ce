"""Real-ESRGAN, with real weights. tests/peers has its agreement with PyTorch."""

import cv2
import jax
import numpy as np
import pytest
import safetensors.numpy

from serjax.core.errors import InputError
from serjax.models.upscaler import Compact, Rrdb
from serjax.preparation.prepare import prepare
from serjax.systems.upscaling import load_upscaler
from tests.esrgan import convert_ncnn
from tests.videos import read_pictures, write_video


@pytest.mark.parametrize(("module", "count"), [(Compact(), 1_213_296), (Rrdb(), 16_697_987)])
def test_the_generators_have_the_published_sizes(module, count):
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, 2, 2, 3), np.float32))
    assert sum(x.size for x in jax.tree.leaves(shapes)) == count


def test_small_faces_come_out_sharper_and_still_true(real_data, tmp_path):
    weights = real_data / "weights/RealESRGAN_General_x4_v3.bin"
    upscaler = str(convert_ncnn(weights, tmp_path / "general.safetensors"))
    [face] = read_pictures(real_data / "ravdess/Actor_01/02-01-03-01-01-01-01.mp4", 1)
    small = cv2.resize(face, (56, 56), interpolation=cv2.INTER_AREA)
    write_video(tmp_path / "corpus/ann/happy/a.mp4", [small], 3)

    def stored(**options):
        records = prepare("folder", tmp_path / "corpus", tmp_path / "records", **options).records
        return np.float32(records.reels["faces"].pictures(0, np.arange(1))[0])

    cubic, enlarged = stored(), stored(upscaler=upscaler)
    assert 10 * np.log10(255**2 / np.square(enlarged - face).mean()) > 26
    assert cv2.Laplacian(enlarged, -1).var() > 2 * cv2.Laplacian(cubic, -1).var()


def test_another_models_file_is_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.zeros(1, np.float32)}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="neither of Real-ESRGAN's"):
        load_upscaler(tmp_path / "a.safetensors")
