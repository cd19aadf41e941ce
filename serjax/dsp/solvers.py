"""Cholesky factors of Gram matrices that may be singular, and solves with them.

On a CPU these are OpenBLAS calls, made for one matrix at a time and kept small. jaxlib 0.10
spreads a batch over XLA's threads and waits on one of them, so two batches at once can deadlock.
And above a small size OpenBLAS wakes its own threads, which then spin against XLA's.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Complex

Square = Complex[Array, "rows rows"]
Columns = Complex[Array, "rows columns"]

# Accelerators would otherwise round the operands to TF32 or bfloat16.
matmul = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)

# About the least share of the diagonal with which float32 Cholesky survives a singular matrix.
LOADING = 4e-6
_UNTHREADED_FACTOR_ROWS = 63
_UNTHREADED_SOLVE_ENTRIES = 511
_MOST_STRIPS = 16  # a larger solve is worth its threads

_factor_whole = functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False)


def cholesky(gram: Square) -> Square:
    """The lower factor of the slightly loaded matrix. No gradient flows through it."""
    gram = jax.lax.stop_gradient(gram)
    diagonal = jnp.diag(gram).real
    identity = jnp.eye(len(gram))
    loaded = gram + identity * jnp.where(diagonal > 0, LOADING * diagonal, 1)
    factor = _by_platform(_factor_in_halves, _factor_whole, loaded)
    # Failure is a silent NaN. The trace bounds every eigenvalue, so this stand-in only damps.
    return jnp.where(jnp.isfinite(factor[-1, -1]), factor, identity * jnp.sqrt(diagonal.sum()))


def invert_factor(factor: Square) -> Square:
    identity = jnp.eye(len(factor), dtype=factor.dtype)
    return _by_platform(_substitute_in_strips, _substitute, factor, identity)


def solve(gram: Square, factor: Square, right: Columns) -> Columns:
    """`gram^-1 right`, by its factor. The derivative is the exact solution's."""

    def both_ways(substitute: Callable[..., Columns], factor: Square, columns: Columns) -> Columns:
        return substitute(factor, substitute(factor, columns), adjoint=True)

    def inverse(_: object, columns: Columns) -> Columns:
        in_strips = functools.partial(both_ways, _substitute_in_strips)
        return _by_platform(in_strips, functools.partial(both_ways, _substitute), factor, columns)

    def transposed_inverse(_: object, columns: Columns) -> Columns:
        return inverse(_, columns.conj()).conj()

    product = functools.partial(matmul, gram)
    return jax.lax.custom_linear_solve(product, right, inverse, transposed_inverse)


def unpack_hermitian(packed: Array) -> Square:
    """A Hermitian matrix from the sum of its real (symmetric) and imaginary (skew) parts."""
    return jax.lax.complex(packed + packed.T, packed - packed.T) / 2


def _by_platform(cpu: Callable[..., Array], other: Callable[..., Array], *inputs: Array) -> Array:
    in_turn = sequential_vmap(lambda *arrays: cpu(*arrays))  # it would trace default arguments
    return jax.lax.platform_dependent(*inputs, cpu=in_turn, default=other)


def _factor_in_halves(matrix: Square) -> Square:
    if len(matrix) <= _UNTHREADED_FACTOR_ROWS:
        return _factor_whole(matrix)
    half = len(matrix) // 2
    first = _factor_in_halves(matrix[:half, :half])
    beside = _substitute_in_strips(first, matrix[:half, half:])
    real, imaginary = beside.real, beside.imag
    rotated = jnp.concatenate([real - imaginary, real + imaginary])
    explained = unpack_hermitian(matmul(rotated.T, jnp.concatenate([real, imaginary])))
    second = _factor_in_halves(matrix[half:, half:] - explained)
    return jnp.block([[first, jnp.zeros_like(beside)], [beside.conj().T, second]])


def _substitute(factor: Square, right: Columns, adjoint: bool = False) -> Columns:
    return jax.lax.linalg.triangular_solve(
        factor, right, left_side=True, lower=True, transpose_a=adjoint, conjugate_a=adjoint
    )


def _substitute_in_strips(factor: Square, right: Columns, adjoint: bool = False) -> Columns:
    rows, count = right.shape
    strips = math.ceil(count / max(1, _UNTHREADED_SOLVE_ENTRIES // rows))
    parts = jnp.array_split(right, strips if strips <= _MOST_STRIPS else 1, axis=1)
    return jnp.concatenate([_substitute(factor, part, adjoint) for part in parts], axis=1)
