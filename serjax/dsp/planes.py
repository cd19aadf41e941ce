"""Products over the frames of one frequency bin, held as real and imaginary planes.

XLA's real matrix products are much faster than its complex ones, and real planes let a Hermitian
product be formed with half the work.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Complex, Float

from serjax.dsp import solvers
from serjax.dsp.solvers import Square, matmul

Planes = Float[Array, "2 time rows"]
Weights = Float[Array, " time"]

_FAINT = 2e-6  # ten times this, in a whitened row, is about 100 dB under the row that it came from


def to_planes(
    signal: Complex[Array, "rows time"], valid: Bool[Array, " time"] | None = None
) -> Planes:
    """The valid frames, and zeros in place of the rest."""
    both = jnp.where(_real_plane(), signal.real.T, signal.imag.T)
    return both if valid is None else jnp.where(valid[:, None], both, 0)


def from_planes(planes: Planes) -> Complex[Array, "rows time"]:
    return jax.lax.complex(planes[0], planes[1]).T


def peak(values: Float[Array, "..."]) -> Float[Array, ""]:
    """A scale to divide by, for formulas that do not depend on scale. Silence has a scale of 1."""
    largest = jnp.abs(jax.lax.stop_gradient(values)).max()
    return jnp.where(largest > 1e-30, largest, 1)


def frame_power(planes: Planes) -> Weights:
    return (planes[0] ** 2 + planes[1] ** 2).sum(axis=-1)


def unit_frames(planes: Planes) -> Planes:
    """Each frame scaled to unit power. Silent frames stay zero."""
    power = frame_power(planes)
    return planes * jax.lax.rsqrt(jnp.where(power > 1e-20, power, 1))[:, None]


def transform(matrix: Complex[Array, "outputs rows"], planes: Planes) -> Planes:
    """The product `matrix @ signal`."""
    products = matmul(_flat(planes), jnp.concatenate([matrix.real, matrix.imag]).T)
    by_real, by_imaginary = jnp.split(products.reshape(2, -1, 2 * len(matrix)), 2, axis=-1)
    return by_real + _times_i(by_imaginary)


def gram(planes: Planes, weights: Weights) -> Square:
    """The sum over time of `weight * x x^H`."""
    rotated = (planes - _times_i(planes)) * weights[:, None]
    return solvers.unpack_hermitian(matmul(_flat(rotated).T, _flat(planes)))


def correlate(left: Planes, right: Planes, weights: Weights) -> Complex[Array, "left right"]:
    """The sum over time of `weight * left right^H`."""
    both = jnp.concatenate([right, _times_i(right)], axis=-1) * weights[:, None]
    return jax.lax.complex(*jnp.split(matmul(_flat(both).T, _flat(left)), 2)).T


def whiten(planes: Planes, factor: Square) -> Planes:
    """Rows that span the same space and are nearly orthonormal, given their Gram factor."""
    return transform(solvers.invert_factor(factor), planes)


def independent_rows(planes: Planes, weights: Weights) -> Planes:
    """Whitened rows, with zeros for any that is dead or a combination of those before it."""
    whitened = whiten(planes, solvers.cholesky(gram(planes, weights)))
    # The loading leaves a little of a dependent row. A second factor shows that none of it is new.
    products = gram(whitened, weights)
    new_energy = jnp.diag(solvers.cholesky(products + _FAINT * jnp.eye(len(products)))).real ** 2
    return jnp.where(new_energy > 10 * _FAINT, whitened, 0)


def _times_i(planes: Planes) -> Planes:
    return jnp.where(_real_plane(), -planes[1], planes[0])


def _real_plane() -> Bool[Array, "2 1 1"]:
    """Selecting by this stacks two planes; `jnp.stack` under `vmap` costs XLA a transpose."""
    return jnp.arange(2)[:, None, None] == 0


def _flat(planes: Planes) -> Float[Array, "2*time rows"]:
    return planes.reshape(-1, planes.shape[-1])
