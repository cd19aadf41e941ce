"""What each time-frequency point says about where it came from, in terms that suit any array."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int

from serjax.core.cue import Cue
from serjax.core.geometry import plane_wave_delays
from serjax.dsp import planes
from serjax.dsp.adaptive import Beam, Sums
from serjax.dsp.bins import map_bins
from serjax.dsp.directions import whitened_beams
from serjax.dsp.levels import Points, Spectrum
from serjax.dsp.planes import Weights

_STEP_DEGREES = 5
_BEARINGS = 360 // _STEP_DEGREES
_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -5, 5, -9, 9, -18, 18])  # in steps, from the talker
_RESOLVED = np.array([2, 9])  # the offsets whose distance from the talker is described


class Survey(NamedTuple):
    features: Float[Array, "batch frequency feature time"]
    beam: Beam  # toward the talker, in phase with the first channel; zero with no direction


def survey(
    spectrum: Spectrum, counted: Points, cue: Cue, hertz_per_bin: float, earlier: Sums = None
) -> tuple[Survey, Sums]:
    """Neither the number of features nor their values depend on the order of later channels.

    They are each point's fit to bearings around the talker and to the best of all (see
    `direction_contrast`), how unusual its direction is, how like the frame before it, and how
    well the array tells nearby bearings apart. `earlier` is as in `serjax.dsp.adaptive`.
    """
    batch, bins, channels, _ = spectrum.shape
    known = jnp.isfinite(cue.azimuths)
    azimuths = jnp.where(known, cue.azimuths, 0)
    steps = jnp.round((azimuths - azimuths[:, :1]) / _STEP_DEGREES).astype(jnp.int32)
    grid = azimuths[:, :1] + _STEP_DEGREES * np.arange(_BEARINGS)
    delays = jax.vmap(plane_wave_delays)(jnp.asarray(cue.positions), grid)
    real = jnp.arange(channels) < cue.microphones[:, None, None]
    radians = 2 * np.pi * hertz_per_bin * np.arange(bins, dtype=np.float32)
    phases = radians[:, None, None] * (delays - delays[..., :1])[:, None]
    steering = jnp.where(real[:, None], jnp.exp(-1j * phases), 0)
    around = (steps[..., None] + _OFFSETS) % _BEARINGS

    def spread(x: Array) -> Array:
        return jnp.broadcast_to(x[:, None], (batch, bins, *x.shape[1:]))

    inputs = counted, steering, spread(around), spread(jnp.asarray(cue.microphones)), earlier
    fits, blind, beam, sums = map_bins(_survey, spectrum, 1 + 2 * _BEARINGS // channels, *inputs)
    gaps = _delay_gaps(delays, real, steps)
    resolution = jnp.tanh(radians[:, None, None] * gaps[:, None])
    guided = jnp.concatenate([fits, resolution], axis=2) * known[:, None, None]
    return Survey(jnp.concatenate([guided, blind], axis=2), beam * known[:, None]), sums


def _survey(
    signal: Complex[Array, "channel time"],
    counted: Weights,
    steering: Complex[Array, "bearing channel"],
    around: Int[Array, "time offset"],
    count: Int[Array, ""],
    earlier: Sums,
) -> tuple[Array, Array, Array, Sums]:
    observed = planes.to_planes(signal)
    sums = planes.gram(planes.unit_frames(observed), counted)
    sums = sums if earlier is None else sums + earlier
    filters, whitener = whitened_beams(sums * count / (jnp.trace(sums).real + 1e-6), steering)
    whitened, beams = planes.transform(whitener, observed), planes.transform(filters, observed)
    energy = planes.frame_power(whitened) + 1e-20
    power = beams[0] ** 2 + beams[1] ** 2
    fits = jnp.concatenate([jnp.take_along_axis(power, around, 1).T, power.max(axis=1)[None]])

    unusual = jnp.log(energy / (planes.frame_power(observed) + 1e-20))
    unit = planes.from_planes(planes.unit_frames(whitened))
    steady = jnp.abs((unit * jnp.pad(unit, ((0, 0), (1, 0)))[:, :-1].conj()).sum(axis=0))

    talker = around[:, 0]
    gains = (filters * steering).real.sum(axis=1)
    beam = jax.lax.complex(*beams[:, jnp.arange(len(talker)), talker]) / gains[talker]
    blind = jnp.stack([unusual, 2 * steady])
    return 2 * jnp.sqrt(fits / energy), blind, beam, None if earlier is None else sums


def _delay_gaps(
    delays: Float[Array, "batch bearing channel"], real: Array, steps: Int[Array, "batch time"]
) -> Float[Array, "batch offset time"]:
    """How much the delays change from the talker's bearing to others, as a deviation."""
    turned = jnp.stack(
        [jnp.roll(delays, sign * _RESOLVED[i], 1) for i in (0, 1) for sign in (1, -1)]
    )
    variances = jnp.var(turned - delays, axis=-1, where=real)
    gaps = jnp.sqrt(variances.reshape(2, 2, *variances.shape[1:]).mean(axis=1)).swapaxes(0, 1)
    return jnp.take_along_axis(gaps, steps[:, None] % _BEARINGS, axis=2)
