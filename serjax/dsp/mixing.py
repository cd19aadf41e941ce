"""Puts dry sounds in a room, on the device, with every choice drawn from the example's key."""

import dataclasses
import functools
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from serjax.core.config import NonNegative, Range, Section, Share
from serjax.core.cue import Cue
from serjax.core.scenes import Room, Scenes
from serjax.dsp import voices
from serjax.dsp.convolution import convolve_sources
from serjax.dsp.fourier import frame_count

Decibels = Annotated[float, pydantic.Field(ge=-60, le=120)]

_HOP = 256  # of a cue's frames
_DOMINANT_SIR = (3.0, 15.0)  # where nothing else says whom to listen to
_CLOSE_EXTRA_SNR = 40.0
_TURN_SHARE = (0.35, 0.65)  # of the clip, before the second talker's turn
_TURN_OVERLAP = 2400  # samples either way, between the turns and in the cue's switch
_FADE = 320


@dataclasses.dataclass(frozen=True)
class MixingConfig(Section):
    """The `mixing` section of a config. Ratios are in decibels, at the first microphone."""

    snr: Range[Decibels] = (0, 20)
    sir: Range[Decibels] = (-6, 6)
    overlap: Range[Share] = (0.6, 1)
    hiss: Range[Decibels] = (40, 40)  # without it, a large array could null sources perfectly
    direction_error: Range[NonNegative] = (0, 0)
    gain_error: NonNegative = 0
    # The shares of examples that depart from the paper's scene.
    alone: Share = 0
    turns: Share = 0
    absent: Share = 0
    close: Share = 0
    unguided: Share = 0
    unseen: Share = 0
    # How far each sound's speed and spectrum may be changed.
    speed: Annotated[float, pydantic.Field(ge=1, le=2)] = 1
    timbre: NonNegative = 0

    def __post_init__(self) -> None:
        if self.alone + self.turns + self.absent > 1:
            raise ValueError("alone, turns and absent exclude each other, so add up to 1 at most")


class Mixture(NamedTuple):
    audio: Float[Array, "*batch channel sample"]
    target: Float[Array, "*batch sample"]  # the wanted speech's direct path to the first microphone
    lengths: Array
    cue: Cue
    power: Array  # of the wanted speech at the first microphone, reverberation included
    snr: Array
    sir: Array  # infinite with no second talker
    overlap: Array
    azimuths: Float[Array, "*batch 2"]  # the true ones of both talkers

    @property
    def separation(self) -> Array:
        """Between the two talkers, in degrees."""
        return abs((self.azimuths[..., 0] - self.azimuths[..., 1] + 180) % 360 - 180)


class _Draws:
    """Named draws, so that adding one changes no other."""

    def __init__(self, key: PRNGKeyArray) -> None:
        self._key = key

    def key(self, name: str) -> PRNGKeyArray:
        return jax.random.fold_in(self._key, int.from_bytes(name.encode()) % (2**31 - 1))

    def uniform(self, name: str, low: float = 0, high: float = 1, *shape: int) -> Array:
        return jax.random.uniform(self.key(name), shape, jnp.float32, low, high)

    def chance(self, name: str, share: float) -> Bool[Array, ""]:
        return self.uniform(name) < share


@functools.partial(jax.jit, static_argnames="config")
def mix(scenes: Scenes, keys: PRNGKeyArray, config: MixingConfig) -> Mixture:
    """One mixture for each row, as long as the talker's clip and with no lag behind its target."""

    def one(row: tuple[Scenes, PRNGKeyArray]) -> Mixture:
        return _mix(row[0], _Draws(row[1]), config)

    with jax.named_scope("mix"):
        # A CPU takes one row at a time, which stays in its cache.
        in_turn = functools.partial(jax.lax.map, one)
        return jax.lax.platform_dependent((scenes, keys), cpu=in_turn, default=jax.vmap(one))


def _mix(scene: Any, draw: _Draws, config: MixingConfig) -> Mixture:
    sounds, length = voices.vary(
        scene.sounds, scene.lengths, draw.key("voices"), config.speed, config.timbre
    )
    kind = jnp.searchsorted(
        np.cumsum([config.alone, config.turns, config.absent]), draw.uniform("kind"), side="right"
    )
    unguided, close = draw.chance("unguided", config.unguided), draw.chance("close", config.close)
    alone, turns, absent = kind == 0, kind == 1, (kind == 2) & ~unguided
    room = _as_built(scene.rooms, draw, config, close)

    overlap, turn = draw.uniform("overlap", *config.overlap), draw.uniform("turn", *_TURN_SHARE)
    start = draw.uniform("start") * (1 - overlap) * length
    early = draw.uniform("handover", -_TURN_OVERLAP, _TURN_OVERLAP)
    together = jnp.array([[-_FADE, length + _FADE], [start, start + overlap * length]])
    in_turns = jnp.array([[-_FADE, turn * length], [turn * length - early, length + _FADE]])
    time = jnp.arange(sounds.shape[1])
    spans = jnp.where(turns, in_turns, together)
    gates = jnp.clip(jnp.minimum(time - spans[:, :1], spans[:, 1:] - time) / _FADE, 0, 1)
    inside = time < length
    sounds = jnp.concatenate([sounds[:2] * gates, sounds[2:]]) * inside

    extra = close * draw.uniform("extra", 0, _CLOSE_EXTRA_SNR)
    snr, hiss = draw.uniform("snr", *config.snr) + extra, draw.uniform("hiss", *config.hiss) + extra
    contested = unguided & ~turns
    sir = jnp.where(
        contested, draw.uniform("sir", *_DOMINANT_SIR), draw.uniform("sir", *config.sir)
    )
    sir = jnp.where(alone, jnp.inf, sir)

    def levels(heard: Float[Array, "3 sample"]) -> tuple[Array, Array]:
        power = jnp.square(heard * inside).sum(axis=1) / jnp.maximum(length, 1)
        wanted = power[0] * 10 ** (-jnp.array([0, sir, snr]) / 10)
        gains = jnp.sqrt(wanted / jnp.where(power > 1e-20, power, jnp.inf))
        return gains.at[0].multiply(~absent), power

    audio, gains, powers = convolve_sources(sounds, room.responses, levels)
    real = jnp.arange(len(audio)) < room.microphones
    noise = _white_noise(draw.key("sensors"), *audio.shape) * jnp.sqrt(
        powers[0] * 0.1 ** (hiss / 10)
    )
    wanted = gains[:2] * jnp.array([1, turns])
    direct = convolve_sources(sounds[:2], room.direct_paths[:2, :1], lambda _: (wanted, None))[0]

    switch = turn * length + draw.uniform("switch", -_TURN_OVERLAP, _TURN_OVERLAP)
    second = turns & (jnp.arange(frame_count(len(time), 2 * _HOP, _HOP)) * _HOP > switch)
    told = _told_azimuths(room.azimuths[:2], draw, config)[second.astype(int)]
    unseen = draw.chance("unseen", config.unseen)
    lips = jax.tree.map(lambda x: jnp.where(unseen, 0, x), scene.lips)
    return Mixture(
        (audio + noise * real[:, None]) * inside,
        direct[0] * inside,
        length,
        Cue(room.positions, room.microphones, jnp.where(unguided, jnp.nan, told), lips),
        (jnp.square(wanted) * powers[:2]).sum(),
        snr,
        sir,
        overlap,
        room.azimuths[:2],
    )


def _as_built(room: Room, draw: _Draws, config: MixingConfig, close: Array) -> Any:
    """With each microphone's own gain and, for a close talker, less of the reverberation."""
    responses, direct = (jnp.asarray(x, jnp.float32) for x in (room.responses, room.direct_paths))
    if config.close:
        share = jnp.where(close, jnp.maximum(draw.uniform("reverberation", -0.3, 0.7), 0), 1)
        twins = jnp.pad(direct, ((0, 0), (0, 0), (0, responses.shape[2] - direct.shape[2])))
        responses = twins + jnp.array([share, share, 1])[:, None, None] * (responses - twins)
    error = draw.uniform("gains", -config.gain_error, config.gain_error, responses.shape[1], 1)
    gains = 10 ** (error / 20)
    return room._replace(responses=responses * gains, direct_paths=direct * gains)


def _told_azimuths(true: Float[Array, " 2"], draw: _Draws, config: MixingConfig) -> Array:
    """Each is off to either side, but never so that it is nearer to the other talker."""
    signs = jnp.where(draw.uniform("side", 0, 1, 2) < 0.5, -1, 1)
    errors = signs * draw.uniform("error", *config.direction_error, 2)
    gaps = (true[::-1] - true + 180) % 360 - 180
    return true + jnp.where(jnp.abs(gaps - errors) < 1.5 * jnp.abs(errors), -errors, errors)


def _white_noise(key: PRNGKeyArray, channels: int, samples: int) -> Float[Array, "channel sample"]:
    """Of unit power. Hashing is slow, so each channel is one random row XOR a shift of another.

    Any two samples are still independent, so the noise is white in time and in space.
    """
    words = jax.random.bits(key, (2, -(-(samples + channels) // 4)))
    fixed, shifted = jax.lax.bitcast_convert_type(words, "int8").reshape(2, -1)
    octets = fixed[:samples] ^ jnp.stack([shifted[c : c + samples] for c in range(channels)])
    return (octets + 0.5) * (12**0.5 / 256)
