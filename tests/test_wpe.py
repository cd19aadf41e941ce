"""WPE against its formula in complex128, and on the inputs that break other tools."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from serjax import dsp
from tests import formulas, rooms
from tests.rooms import level_db
from tests.sounds import agreement_db

pytestmark = pytest.mark.usefixtures("quick_compiles")

BINS = np.r_[:12, 12:257:12]  # the lowest are the hard ones


def bins_of(audio):
    return rooms.spectrum_of(audio)[BINS]


@pytest.fixture(scope="module")
def clip():
    return bins_of(rooms.with_hiss(rooms.heard(rooms.voice(0))))


@pytest.fixture(scope="module")
def dry(clip):
    return formulas.wpe(clip, 10, 3)


def test_it_follows_the_formula(clip, dry):
    result = dsp.wpe(clip)
    assert result.dtype == np.complex64
    assert agreement_db(result, dry) > 60
    assert level_db(dry, clip) < -1


@pytest.mark.parametrize("cores", [1, 3])
def test_bands_for_any_number_of_cores_join_into_one_programs_result(monkeypatch, clip, cores):
    monkeypatch.setattr("serjax.dsp.cores.usable_cores", lambda: cores)
    power = np.abs(clip[:, 0]) ** 2 + np.abs(clip[:, 1]) ** 2
    whole = jax.jit(lambda: dsp.wpe(jnp.asarray(clip) + 0, 2, power=power))()
    assert agreement_db(dsp.wpe(clip, 2, power=power), whole) > 80


def test_coherent_rumble_does_not_break_single_precision():
    speech, rumble = rooms.heard(rooms.voice(0, 4), 8), rooms.rumble(4, 8)
    spectrum = bins_of(rooms.with_hiss(speech + 3 * rumble * speech.std() / rumble.std(), -70))
    assert agreement_db(dsp.wpe(spectrum), formulas.wpe(spectrum, 10, 3)) > 40


def test_a_given_power_and_its_gradient_follow_the_formula(clip):
    clip, rng = clip[10:14], np.random.default_rng(0)
    power = np.abs(clip[:, 0].astype(complex)) ** 2 + 0.1 * np.mean(np.abs(clip) ** 2)
    probe, direction = rng.standard_normal(clip.shape), power * rng.standard_normal(power.shape)

    def ours(power):
        dry = dsp.wpe(clip, 3, 2, power=power)
        return jnp.sum(dry.real * probe), dry

    def exact(power):
        return np.sum(formulas.wpe(clip, 3, 2, 1, power).real * probe)

    gradient, dry = jax.jit(jax.grad(ours, has_aux=True))(power)
    assert agreement_db(dry, formulas.wpe(clip, 3, 2, 1, power)) > 80
    expected = formulas.slope(exact, power, direction)
    assert np.sum(gradient * direction) == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("gain", [1e-4, 32768])
def test_gain_changes_nothing(clip, dry, gain):
    assert agreement_db(dsp.wpe(clip * gain) / gain, dry) > 60


def test_speech_survives_digital_silence(clip, dry):
    frames = clip.shape[-1]
    result = np.asarray(dsp.wpe(np.concatenate([clip, 0 * clip, clip], axis=-1)))
    earlier, silence, later = np.split(result, [frames, 2 * frames], axis=-1)
    assert abs(level_db(later, earlier)) < 0.1
    assert abs(level_db(later, dry)) < 1
    assert not silence.any()


def test_zeros_give_zeros(clip):
    assert not dsp.wpe(0 * clip).any()


def test_taps_fit_a_short_clip():
    spectrum = bins_of(rooms.with_hiss(rooms.heard(rooms.voice(0), 8))[:, 8000:16000])
    assert -3 < level_db(dsp.wpe(spectrum, taps=10), spectrum) < 0


@pytest.mark.parametrize("gains", [(0, 1), (1, 1), (1, -0.5)], ids=["dead", "copy", "scaled"])
def test_a_dead_or_copied_channel_leaves_the_result_of_the_others(clip, gains):
    pair = clip[:, :2]
    result = dsp.wpe(np.concatenate([gains[0] * pair, gains[1] * pair], axis=1))
    assert agreement_db(result[:, 2:] / gains[1], formulas.wpe(pair, 10, 3)) > 40


@pytest.mark.parametrize(("frames", "taps"), [(150, 10), (60, 5)])
def test_padding_and_neighbours_change_nothing(clip, frames, taps):
    batch = np.stack([clip, clip, 1e4 * clip[..., ::-1]])
    batch[0, ..., frames:], batch[1, ..., frames:] = 0, np.nan
    result = np.asarray(dsp.wpe(batch, lengths=np.array([frames, frames, clip.shape[-1]])))
    for item in result[:2]:
        assert agreement_db(item[..., :frames], formulas.wpe(clip[..., :frames], taps, 3)) > 50
        assert not item[..., frames:].any()


def test_bad_arguments_are_named(clip):
    with pytest.raises(ValueError, match="delay=0"):
        dsp.wpe(clip, delay=0)
    with pytest.raises(ValueError, match="frequency, channel, time"):
        dsp.wpe(clip[0])
