"""The task of recovering a talker from a mixture that is made inside the step."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from serjax.core.config import NonNegative, Section
from serjax.core.scenes import Scenes
from serjax.dsp.mixing import MixingConfig, Mixture, mix
from serjax.models.basics import valid_steps
from serjax.models.noise import example_keys
from serjax.parallel.devices import global_sum
from serjax.training import speech_losses
from serjax.training.step import Variables

Metrics = dict[str, Float[Array, " batch"]]

_QUIET_ENOUGH = 1e-3  # of the mixture's power, when the talker is absent


@dataclasses.dataclass(frozen=True)
class LossConfig(Section):
    """The `loss` section of a config: the weight of each term. The paper has SI-SNR alone."""

    si_snr: NonNegative = 1
    spectrum: NonNegative = 0
    envelope: NonNegative = 0
    level: NonNegative = 0
    filters: NonNegative = 0  # of the same terms on the outputs before the last


@dataclasses.dataclass(frozen=True)
class EnhancementTask:
    model: nn.Module  # one of `systems.enhancers.ENHANCERS`
    mixing: MixingConfig
    loss: LossConfig

    def measure(
        self, variables: Variables, batch: Scenes, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[Metrics, Variables]:
        mixture = mix(batch, example_keys(key, rows), self.mixing)
        inputs = mixture.audio, mixture.lengths, mixture.cue, global_sum
        estimates, changed = self.model.apply(variables, *inputs, mutable="statistics")
        return self._judge(estimates, mixture), dict(changed)

    def test(self, variables: Variables, mixture: Mixture) -> tuple[Array, Metrics]:
        """The talker as inference would give them, and the training metrics."""
        estimates: Any = self.model.apply(variables, mixture.audio, mixture.lengths, mixture.cue)
        return estimates[:, -1], self._judge(estimates, mixture)

    def _judge(self, estimates: Float[Array, "batch estimate sample"], mixture: Mixture) -> Metrics:
        weights, target = self.loss, mixture.target[:, None]
        estimates *= valid_steps(mixture.lengths, estimates.shape[-1])[:, None]
        count = jnp.maximum(mixture.lengths, 1)
        heard = jnp.square(mixture.audio[:, 0]).sum(axis=-1) / count + 1e-20
        share = jnp.square(estimates[:, -1]).sum(axis=-1) / count / heard
        clarity = speech_losses.si_snr(estimates, target)
        match = speech_losses.envelope_match(estimates, target)
        losses = -weights.si_snr * clarity
        if weights.envelope:
            losses += weights.envelope * (1 - match)
        if weights.spectrum:
            losses += weights.spectrum * speech_losses.spectral_error(estimates, target)
        earlier = losses[:, :-1].sum(axis=1) / max(1, losses.shape[1] - 1)
        # The other terms leave the gain free. It should keep the talker as loud as they were.
        level = 10 * jnp.log10((share + _QUIET_ENOUGH) / (mixture.power / heard + _QUIET_ENOUGH))
        present = mixture.power > 0
        loss = losses[:, -1] + weights.filters * earlier + weights.level * (jnp.hypot(level, 1) - 1)
        return {
            "loss": jnp.where(present, loss, weights.level * level),
            "si_snr": jnp.where(present, clarity[:, -1], 0),
            "envelope": jnp.where(present, match[:, -1], 1),
        }
