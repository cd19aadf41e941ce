"""CMGAN's two players in one step. The critic learns PESQ, which the host computes meanwhile."""

import collections
import dataclasses
import importlib.util
from concurrent.futures import Future
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray
from joblib.externals import loky

from serjax.core.audio import SAMPLE_RATE
from serjax.core.errors import InputError
from serjax.core.machine import usable_cores
from serjax.core.scenes import Judged, Scenes
from serjax.dsp.features import squared_magnitude
from serjax.dsp.mixing import MixingConfig, Mixture, mix
from serjax.metrics.speech import speech_scores
from serjax.models.cmgan import Cmgan, Critic, Estimate, compressed_spectrum, magnitude
from serjax.models.noise import example_keys
from serjax.parallel.devices import global_sum
from serjax.training import speech_losses
from serjax.training.step import Variables
from serjax.training.tasks.enhancement import Metrics

CRITIC = "critic"

_LAG = 3  # steps: one to finish, one for PESQ, and the one that is being prepared
_IDLE_SECONDS = 60
_LOWEST_PESQ, _PESQ_RANGE = 1, 3.5


@dataclasses.dataclass(frozen=True)
class CmganTask:
    model: Cmgan
    mixing: MixingConfig

    def with_critic(self, variables: Variables, seed: int) -> Variables:
        spectrum, valid = compressed_spectrum(jnp.zeros((1, 1)), jnp.ones(1, int))
        critic = self._critic.init(jax.random.key(seed), spectrum, spectrum, valid)["params"]
        return variables | {"params": variables["params"] | {CRITIC: critic}}

    def measure(
        self, variables: Variables, batch: Scenes, rows: Int[Array, " batch"], key: PRNGKeyArray
    ) -> tuple[Metrics, Variables]:
        """`loss` is both players' sum. Neither's term has a gradient in the other's weights."""
        mixing_key, dropout_key = jax.random.split(key)
        mixture = mix(batch, example_keys(mixing_key, rows), self.mixing)
        inputs, rngs = (mixture.audio[:, 0], mixture.lengths), {"dropout": dropout_key}
        result: Any = self.model.apply(
            variables, *inputs, global_sum, rows, method="estimate", rngs=rngs, mutable="statistics"
        )
        estimate, changed = result
        metrics, clean = self._judge(estimate, mixture)
        if not batch.judged:
            return metrics, dict(changed)

        def opinion(params: Any, *spectra: Array) -> Any:
            return self._critic.apply({"params": params}, *spectra, rows, rngs=rngs)

        critic, past = variables["params"][CRITIC], batch.judged
        fixed = jax.lax.stop_gradient(critic)
        fooled = jnp.square(opinion(fixed, clean, estimate.compressed, estimate.valid) - 1)
        (truth, valid), (guess, _) = (
            compressed_spectrum(jnp.asarray(past.signals[:, i]), jnp.asarray(past.lengths))
            for i in (0, 1)
        )
        errors = jnp.square(opinion(critic, truth, truth, valid) - 1)
        errors += jnp.square(opinion(critic, truth, guess, valid) - past.quality)
        metrics["critic_loss"] = jnp.where(past.lengths > 0, errors, 0)
        metrics["loss"] += self.model.config.critic_loss * fooled + metrics["critic_loss"]
        metrics["signals"] = jnp.stack([mixture.target * estimate.gain, estimate.waveform], axis=1)
        return metrics | {"lengths": mixture.lengths[:, None]}, dict(changed)

    def test(self, variables: Variables, mixture: Mixture) -> tuple[Array, Metrics]:
        inputs = mixture.audio[:, 0], mixture.lengths
        estimate: Any = self.model.apply(variables, *inputs, method="estimate")
        return estimate.waveform / estimate.gain, self._judge(estimate, mixture)[0]

    @property
    def _critic(self) -> Critic:
        return Critic(self.model.config.critic_width)

    def _judge(self, estimate: Estimate, mixture: Mixture) -> tuple[Metrics, Array]:
        """The losses that need no critic, and the target's compressed spectrum."""
        config, target = self.model.config, mixture.target * estimate.gain
        clean, valid = compressed_spectrum(target, mixture.lengths)
        errors = config.complex_loss * squared_magnitude(estimate.compressed - clean)
        errors += config.magnitude_loss * (magnitude(estimate.compressed) - magnitude(clean)) ** 2
        loss = errors.mean(axis=2).sum(axis=1) / jnp.maximum(valid.sum(axis=1), 1)
        distance = jnp.abs(estimate.waveform - target).sum(axis=1) / jnp.maximum(mixture.lengths, 1)
        clarity = speech_losses.si_snr(estimate.waveform[:, None], target[:, None])[:, 0]
        return {"loss": loss + config.waveform_loss * distance, "si_snr": clarity}, clean


class PesqHook:
    """Scores each step's estimates in other processes, and hands them to a later step."""

    def __init__(self, rows: int, samples: int) -> None:
        if importlib.util.find_spec("pesq") is None:
            raise InputError("CMGAN's critic needs PESQ: install pesq, or set cmgan.critic_loss=0")
        self._shape = (rows, 2, samples)
        self._steps: collections.deque[dict[str, Any]] = collections.deque()
        # Its own pool, since joblib expects to have made the reusable one.
        self._pool = loky.ProcessPoolExecutor(min(usable_cores(), rows), timeout=_IDLE_SECONDS)

    def reset(self) -> None:
        self._steps.clear()

    def take(self, outputs: dict[str, Any]) -> None:
        self._steps.append(outputs)

    def feed(self, batch: Scenes) -> Scenes:
        if len(self._steps) > 1:
            self._submit(self._steps[-2])
        rows = self._shape[0]
        judged = Judged(np.zeros(self._shape, "f"), np.zeros(rows, np.int32), np.zeros(rows, "f"))
        for row, signals, scores in (
            self._steps.popleft()["jobs"] if len(self._steps) >= _LAG else ()
        ):
            if (pesq := scores.result()["pesq_wb"]) is not None:
                judged.signals[row, :, : signals.shape[1]] = signals
                judged.lengths[row] = signals.shape[1]
                judged.quality[row] = (pesq - _LOWEST_PESQ) / _PESQ_RANGE
        return batch._replace(judged=judged)

    def _submit(self, step: dict[str, Any]) -> None:
        jobs: list[tuple[int, np.ndarray, Future[Any]]] = []
        lengths = np.asarray(step["lengths"], int)[:, 0]
        for row, (both, length) in enumerate(
            zip(np.asarray(step["signals"]), lengths, strict=True)
        ):
            if length and np.isfinite(both).all():
                clean, estimate = signals = both[:, :length]
                scores = self._pool.submit(speech_scores, estimate, clean, SAMPLE_RATE, ["pesq_wb"])
                jobs.append((row, signals, scores))
        step["jobs"] = jobs
