"""A sentence as a graph: words are nodes, neighbours are joined, and likeness weighs the edges."""

from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Float

from serjax.core.batch import Sentences

# Cosines can be negative, and an unknown word has none. A path that is never cut has distinct
# eigenvalues, so its eigenvectors are fixed but for their signs.
_LEAST_WEIGHT = 0.05
_NEGLIGIBLE = 1e-6


def neighbour_weights(vectors: Any) -> Any:
    """(..., word, width) to the cosine of each word and the next, in NumPy or in JAX."""
    xp = vectors.__array_namespace__()
    unit = vectors / xp.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-12)
    return xp.clip((unit[..., 1:, :] * unit[..., :-1, :]).sum(-1), _LEAST_WEIGHT, 1)


def word_graphs(sentences: Sentences) -> jraph.GraphsTuple:
    """A graph for each row, all of one size. Padding nodes are not `real`, and weigh no edge."""
    count, size = sentences.words.shape
    vectors = jnp.asarray(sentences.vectors, jnp.float32)
    real = jnp.arange(size) < sentences.lengths[:, None]
    weights = neighbour_weights(vectors) * real[:, 1:]
    places = np.arange(count * size).reshape(count, size)
    earlier, later = places[:, :-1], places[:, 1:]
    nodes = {"vector": vectors, "word": sentences.words, "real": real}
    return jraph.GraphsTuple(
        nodes={name: x.reshape(count * size, *x.shape[2:]) for name, x in nodes.items()},
        edges=jnp.concatenate([weights, weights], axis=1).ravel(),
        senders=jnp.asarray(np.concatenate([earlier, later], axis=1).ravel()),
        receivers=jnp.asarray(np.concatenate([later, earlier], axis=1).ravel()),
        globals=None,
        n_node=jnp.full(count, size),
        n_edge=jnp.full(count, 2 * (size - 1)),
    )


def fourier_bases(
    vectors: Float[np.ndarray, "sentence word width"],
) -> Float[np.ndarray, "sentence word frequency"]:
    """The eigenvectors of I - D^-1/2 A D^-1/2, for sentences of one length.

    They come from the host in float64, so that every device gets the same. Eigenvalues ascend, and
    each eigenvector's first entry that is not negligible is positive.
    """
    count, size = vectors.shape[:2]
    adjacency, later = np.zeros((count, size, size)), np.arange(1, size)
    adjacency[:, later, later - 1] = neighbour_weights(vectors.astype(np.float64))
    adjacency += adjacency.mT.copy()
    scales = np.maximum(adjacency.sum(axis=2), _LEAST_WEIGHT) ** -0.5
    bases = np.linalg.eigh(np.eye(size) - scales[..., None] * adjacency * scales[:, None])[1]
    first = (np.abs(bases) > _NEGLIGIBLE).argmax(axis=1, keepdims=True)
    return (bases * np.sign(np.take_along_axis(bases, first, axis=1))).astype(np.float32)
