"""WPE against nara_wpe in complex128, on real speech."""

import numpy as np
import pytest

from benchmarks.wpe import SETTINGS, record
from serjax import dsp
from tests.sounds import agreement_db

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("rumble", [False, True])
def test_single_precision_agrees_with_double(real_data, rumble):
    from nara_wpe.wpe import wpe_v8

    spectrum = record(real_data / "crema-d", real_data / "noise", 8, 8, rumble)
    expected = wpe_v8(spectrum.astype(np.complex128), **SETTINGS)
    assert agreement_db(dsp.wpe(spectrum, **SETTINGS), expected) > 60
