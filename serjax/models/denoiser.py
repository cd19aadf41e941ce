"""The enhancement head of joint enhancement and recognition (Tzeng et al., 2025)."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from serjax.dsp.centred import BINS, Spectra, Valid, centred_istft, centred_stft
from serjax.models.basics import LayerNorm, masked_mean, valid_steps
from serjax.models.encoder import EncoderOutput
from serjax.models.heads import Lengths
from serjax.models.trimming import Waveforms

_HOP = 160  # half of an encoder's frame
_LEVEL = 0.05


class Denoiser(nn.Module):
    """A mask on log(1 + magnitude), from that and a learned mix of the encoder's layers."""

    units: int

    @nn.compact
    def __call__(
        self, encoded: EncoderOutput, noisy: Waveforms, clean: Waveforms, lengths: Lengths
    ) -> tuple[Waveforms, Float[Array, " batch"]]:
        """The estimate, and its L1 distance from `clean`, which plays no other part."""
        inside = valid_steps(lengths, noisy.shape[1])
        gain = _LEVEL / jnp.sqrt(masked_mean(noisy[..., None] ** 2, inside) + 1e-20)
        (spectrum, valid), (wanted, _) = (
            centred_stft(x * gain, lengths, _HOP) for x in (noisy, clean)
        )
        levels = jnp.log1p(jnp.abs(spectrum))
        estimate = levels * self._mask(encoded, levels, valid)
        distance = masked_mean(jnp.abs(estimate - jnp.log1p(jnp.abs(wanted))), valid).mean(axis=1)
        enhanced: Spectra = jnp.expm1(estimate) * spectrum / (jnp.abs(spectrum) + 1e-12)
        return centred_istft(enhanced, valid, _HOP, noisy.shape[1]) * inside / gain, distance

    @nn.nowrap
    def _mask(self, encoded: EncoderOutput, levels: Array, valid: Valid) -> Array:
        layers = [LayerNorm(1e-5)(x.astype(jnp.float32)) for x in encoded.hidden_states]
        shares = nn.softmax(self.param("layer_mix", nn.initializers.zeros, (len(layers),)))
        mixed = jnp.tensordot(shares, jnp.stack(layers), 1)
        frames = jnp.minimum(jnp.arange(levels.shape[1]) // 2, encoded.lengths[:, None] - 1).clip(0)
        repeated = jnp.take_along_axis(mixed, frames[..., None], axis=1)
        x: Any = nn.Dense(self.units)(jnp.concatenate([levels, repeated], axis=2))
        for _ in range(2):
            forward, backward = (nn.RNN(nn.OptimizedLSTMCell(self.units)) for _ in range(2))
            x = nn.Bidirectional(forward, backward, jnp.add)(x, seq_lengths=valid.sum(axis=1))
        return nn.sigmoid(nn.Dense(BINS)(x))
