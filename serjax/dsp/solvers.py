"""Cholesky factors of Gram matrices that may be singular, and solves with them.

On a CPU these are OpenBLAS calls. Above a small size OpenBLAS wakes its own threads, which then
spin against XLA's and double the time of everything else, so the work is cut into smaller calls.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex

Square = Complex[Array, "rows rows"]
Columns = Complex[Array, "rows columns"]

# Accelerators would otherwise round the operands to TF32 or bfloat16.
matmul = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)

# About the least share of the diagonal with which float32 Cholesky survives a singular matrix.
LOADING = 4e-6
_UNTHREADED_FACTOR_ROWS = 63
_UNTHREADED_SOLVE_ENTRIES = 511

_factor_whole = functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False)


def cholesky(gram: Square) -> Square:
    """The lower factor of the slightly loaded matrix. No gradient flows through it."""
    gram = jax.lax.stop_gradient(gram)
    diagonal = jnp.diag(gram).real
    identity = jnp.eye(len(gram))
    loaded = gram + identity * jnp.where(diagonal > 0, LOADING * diagonal, 1)
    factor = jax.lax.platform_dependent(loaded, cpu=_factor_in_halves, default=_factor_whole)
    # Failure is a silent NaN. The trace bounds every eigenvalue, so this stand-in only damps.
    return jnp.where(jnp.isfinite(factor[-1, -1]), factor, identity * jnp.sqrt(diagonal.sum()))


def invert_factor(factor: Square) -> Square:
    return _substitute(factor, jnp.eye(len(factor), dtype=factor.dtype))


def solve(gram: Square, factor: Square, right: Columns) -> tuple[Columns, Array]:
    """`gram^-1 right`, and an estimate of the energy `e^H gram e` of its error.

    One step of refinement undoes most of the loading's bias. Its derivative is that of the exact
    solution, so the factor needs none.
    """

    def apply_inverse(columns: Columns) -> Columns:
        return _substitute(factor, _substitute(factor, columns), adjoint=True)

    rough = apply_inverse(jax.lax.stop_gradient(right))
    shortfall = right - matmul(gram, rough)
    correction = apply_inverse(shortfall)
    return rough + correction, (shortfall.conj() * correction).real.sum()


def _factor_in_halves(matrix: Square) -> Square:
    if len(matrix) <= _UNTHREADED_FACTOR_ROWS:
        return _factor_whole(matrix)
    half = len(matrix) // 2
    first = _factor_in_halves(matrix[:half, :half])
    beside = _substitute(first, matrix[:half, half:])
    below = beside.conj().T
    second = _factor_in_halves(matrix[half:, half:] - matmul(below, beside))
    return jnp.block([[first, jnp.zeros_like(beside)], [below, second]])


def _substitute(factor: Square, right: Columns, adjoint: bool = False) -> Columns:
    def whole(columns: Columns) -> Columns:
        return jax.lax.linalg.triangular_solve(
            factor, columns, left_side=True, lower=True, transpose_a=adjoint, conjugate_a=adjoint
        )

    rows, count = right.shape
    strips = math.ceil(count / max(1, _UNTHREADED_SOLVE_ENTRIES // rows))
    if strips == 1:
        return whole(right)

    def in_strips(columns: Columns) -> Columns:
        padded = jnp.pad(columns, ((0, 0), (0, -count % strips)))
        solved = jax.lax.map(whole, padded.reshape(rows, strips, -1).swapaxes(0, 1))
        return solved.swapaxes(0, 1).reshape(rows, -1)[:, :count]

    return jax.lax.platform_dependent(right, cpu=in_strips, default=whole)
