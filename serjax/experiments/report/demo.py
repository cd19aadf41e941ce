"""The demo's page: players, spectrograms, beam patterns and emotions."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.signal
import soundfile
from jaxtyping import Complex, Float

from serjax.core.audio import SAMPLE_RATE
from serjax.core.geometry import Positions, plane_wave_delays
from serjax.dsp.mixing import MixingConfig
from serjax.experiments.report.charts import Line, chart, swatch
from serjax.experiments.report.page import Html, page, section, side_by_side, table, tag
from serjax.inference.recognizer import Prediction
from serjax.rooms.config import RoomsConfig

Sound = Float[np.ndarray, " samples"]

_SIZE = 512
_AZIMUTHS = np.arange(181)
_BEAM_HERTZ = (500, 4000)
_LOADING = 1e-3  # of the mean eigenvalue
_SHOWN_DECIBELS = 60

_CREDIT = (
    "The voices are from CREMA-D (Cao et al., 2014), under the Open Database License 1.0. Neither "
    "model was trained on these actors. One scene shows how serjax works, not how well: its model "
    "cards have the measured accuracy."
)


class Hearing(NamedTuple):
    sound: Sound
    prediction: Prediction


class Talker(NamedTuple):
    label: str
    azimuth: float
    alone: Hearing
    enhanced: Hearing


def summary_rows(before: Hearing, talkers: Sequence[Talker]) -> list[list[str]]:
    def verdict(hearing: Hearing) -> str:
        label, probabilities = hearing.prediction.label, hearing.prediction.probabilities
        return f"{label} {probabilities[label]:.0%}" if probabilities else label

    rows = [
        [f"At {x.azimuth:g} degrees", x.label, *map(verdict, (x.alone, before, x.enhanced))]
        for x in talkers
    ]
    return [["Talker", "Acted", "Alone", "Before: one microphone", "After: the array"], *rows]


def render(
    before: Hearing,
    talkers: Sequence[Talker],
    audio: Float[np.ndarray, "channels samples"],
    positions: Positions,
    room: RoomsConfig,
    mixing: MixingConfig,
    command: str,
) -> str:
    scene = (
        f"Two actors speak at once, equally loud, with a fan {mixing.snr[0]:g} dB under each. The "
        f"room is simulated, with a reverberation time of {room.t60[0]:g} s and a line of "
        f"{len(positions)} microphones. serjax is told each talker's direction."
    )
    body = [
        tag("p", scene),
        table(summary_rows(before, talkers), words=True),
        section("Before: one microphone", "", _card("Both talkers and the fan", before)),
        *(
            section(
                f"After: the talker at {x.azimuth:g} degrees, who acts {x.label}",
                "",
                side_by_side(_card("Enhanced", x.enhanced), _card("The original", x.alone)),
            )
            for x in talkers
        ),
        _beams(talkers, audio, positions),
        section("Try it", "The array's recording lies beside this page.", tag("code", command)),
        tag("p", tag("small", _CREDIT)),
    ]
    return page("Two voices in a noisy room", body)


def beam_pattern(
    audio: Float[np.ndarray, "channels samples"], output: Sound, positions: Positions
) -> Float[np.ndarray, " azimuth"]:
    """In decibels: the gain of the linear filter that comes closest to giving `output`."""
    hertz = np.fft.rfftfreq(_SIZE, 1 / SAMPLE_RATE)
    band = (hertz >= _BEAM_HERTZ[0]) & (hertz <= _BEAM_HERTZ[1])
    heard, wanted = _spectrum(audio).swapaxes(0, 1)[band], _spectrum(output)[band]
    covariance = heard @ heard.conj().mT
    loading = _LOADING * np.linalg.trace(covariance) / len(audio)
    covariance += loading[:, None, None] * np.eye(len(audio))
    filters = np.linalg.solve(covariance, heard @ wanted.conj()[..., None])
    delays = plane_wave_delays(positions, _AZIMUTHS)
    gains = np.abs(np.exp(-2j * np.pi * hertz[band, None, None] * delays) @ filters.conj()) ** 2
    power = gains.mean(axis=(0, 2))
    return 10 * np.log10(power / power.max())


def _beams(
    talkers: Sequence[Talker], audio: Float[np.ndarray, "channels samples"], positions: Positions
) -> Html:
    patterns = [beam_pattern(audio, talker.enhanced.sound, positions) for talker in talkers]
    lines = [Line(_AZIMUTHS, pattern, i) for i, pattern in enumerate(patterns)]
    lines += [Line([x.azimuth] * 2, [np.min(patterns), 0], i, ":") for i, x in enumerate(talkers)]
    key = [[swatch(i, f"{x.azimuth:g} degrees")] for i, x in enumerate(talkers)]
    note = (
        "The enhancer is a network around several filters. This is the gain, from "
        f"{_BEAM_HERTZ[0]} to {_BEAM_HERTZ[1]} Hz, of the one spatial filter that comes closest to "
        "its output. Dotted lines mark the talkers."
    )
    picture = chart(lines, "Direction, degrees", "Gain, dB")
    return section("Beam pattern", note, side_by_side(picture, table([["Steered to"], *key])))


def _card(title: str, hearing: Hearing) -> Html:
    sound = 0.9 * hearing.sound / np.abs(hearing.sound).max()
    soundfile.write(wav := io.BytesIO(), sound, SAMPLE_RATE, "PCM_16", format="WAV")
    bars = [
        [label, tag("meter", value=f"{share:.3f}"), f"{share:.0%}"]
        for label, share in hearing.prediction.probabilities.items()
    ]
    return tag(
        "div",
        tag("h3", title),
        tag("div", tag("audio", controls="", src=_address("audio/wav", wav))),
        tag("img", src=_spectrogram(sound), alt=f"{title}: spectrogram", width="460"),
        table([["Emotion", "", "Probability"], *bars]),
    )


def _spectrogram(sound: Sound) -> str:
    from matplotlib.figure import Figure

    levels = 20 * np.log10(np.abs(_spectrum(sound)) + 1e-9)
    figure = Figure((4.6, 2.2), dpi=160)
    axes = figure.add_axes((0.1, 0.2, 0.88, 0.77), xlabel="Seconds", ylabel="kHz")
    extent = (0, len(sound) / SAMPLE_RATE, 0, SAMPLE_RATE / 2000)
    floor = levels.max() - _SHOWN_DECIBELS
    axes.imshow(levels, "magma", aspect="auto", vmin=floor, origin="lower", extent=extent)
    figure.savefig(picture := io.BytesIO(), format="png")
    return _address("image/png", picture)


def _spectrum(audio: Float[np.ndarray, "*channels samples"]) -> Complex[np.ndarray, "..."]:
    return scipy.signal.stft(audio.astype(np.float64), nperseg=_SIZE)[2]


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
