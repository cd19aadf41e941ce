import jax
import numpy as np
import pytest
from pystoi import stoi

from serjax.training import speech_losses
from tests import rooms

pytestmark = pytest.mark.usefixtures("quick_compiles")

TARGET = rooms.voice(0)
ESTIMATES = np.stack([TARGET + gain * rooms.voice(1) for gain in (0.1, 0.5, 1, 3)])
LOSSES = [speech_losses.si_snr, speech_losses.spectral_error, speech_losses.envelope_match]


def measured(loss, estimates=ESTIMATES, target=TARGET):
    return np.asarray(jax.jit(loss)(estimates[None], target[None, None]))[0]


def test_si_snr_follows_its_formula():
    kept = np.outer(ESTIMATES @ TARGET / (TARGET @ TARGET), TARGET)
    expected = 10 * np.log10((kept**2).sum(axis=1) / ((ESTIMATES - kept) ** 2).sum(axis=1))
    np.testing.assert_allclose(measured(speech_losses.si_snr), expected, atol=0.1)


def test_the_envelope_match_tracks_stoi():
    expected = [stoi(TARGET, estimate, rooms.RATE) for estimate in ESTIMATES]
    match = measured(speech_losses.envelope_match)
    np.testing.assert_allclose(match, expected, atol=0.1)
    assert np.corrcoef(match, expected)[0, 1] > 0.999


@pytest.mark.parametrize("loss", LOSSES)
def test_gain_changes_nothing_and_silence_has_a_finite_gradient(loss):
    np.testing.assert_allclose(measured(loss, 30 * ESTIMATES), measured(loss), atol=0.01)
    pairs = np.float32([[0, 0], [0, 1], [1, 0]]).T[..., None, None] * TARGET
    assert np.isfinite(jax.jit(jax.grad(lambda *x: loss(*x).sum()))(*pairs)).all()
