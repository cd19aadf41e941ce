"""The thesis's spectral GCN on word graphs, with sum pooling and one linear classifier."""

import dataclasses
from typing import Annotated, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import pydantic
from jaxtyping import Array, Float

from serjax.core.batch import Sentences
from serjax.core.config import Count, Probability, Section
from serjax.core.shipped import WAV2VEC2
from serjax.models.fusion import Opinion
from serjax.models.noise import Dropout, Rows
from serjax.text.graphs import word_graphs

Nodes = Float[Array, "node width"]
Size = Annotated[int, pydantic.Field(ge=0)]

_XAVIER = nn.initializers.xavier_uniform()


@dataclasses.dataclass(frozen=True)
class TextConfig(Section):
    """The `text` section of a config. The defaults are the thesis's network."""

    vectors: str | None = None  # with none, a model reads no words
    vocabulary: Size = 100_000
    transcriber: str = WAV2VEC2
    filter: Literal["fourier", "chebyshev"] = "fourier"
    order: Count = 2  # chebyshev: the polynomial's degree
    layers: Count = 2
    width: Count = 64
    pooling: Literal["sum", "max"] = "sum"
    edges: bool = True
    dropout: Probability = 0.0
    word_dropout: Probability = 0.0
    learned_words: Size = 0  # the commonest, which get a vector of their own beside the given one
    learned_width: Count = 32


class FourierLayer(nn.Module):
    """U MLP(U^T H), the layer of Shirian and Guha (2021). The thesis's own does not type-check."""

    width: int

    @nn.compact
    def __call__(self, x: Nodes, bases: Float[Array, "graph word frequency"]) -> Nodes:
        spectra = bases.mT @ x.reshape(*bases.shape[:2], -1)
        hidden = nn.relu(nn.Dense(self.width, kernel_init=_XAVIER)(spectra.reshape(len(x), -1)))
        filtered = nn.Dense(self.width, kernel_init=_XAVIER)(hidden)
        return (bases @ filtered.reshape(*bases.shape[:2], -1)).reshape(len(x), -1)


class ChebyshevLayer(nn.Module):
    """The sum of T_k(L - I) H W_k (Defferrard et al., 2016). L's eigenvalues lie in [0, 2]."""

    width: int
    order: int

    @nn.compact
    def __call__(self, x: Nodes, operator: jraph.GraphsTuple) -> Nodes:
        terms = [x, _propagate(operator, x)]
        while len(terms) <= self.order:
            terms.append(2 * _propagate(operator, terms[-1]) - terms[-2])
        return nn.Dense(self.width, kernel_init=_XAVIER)(jnp.concatenate(terms, axis=1))


class WordGcn(nn.Module):
    config: TextConfig
    labels: int

    @nn.compact
    def __call__(self, sentences: Sentences, rows: Rows = None) -> Opinion:
        config, (count, size) = self.config, sentences.words.shape
        graphs, bases = word_graphs(sentences), jnp.asarray(sentences.bases)
        real = graphs.nodes["real"][:, None]
        if not config.edges:
            graphs = graphs._replace(edges=jnp.zeros_like(graphs.edges))
            bases = jnp.eye(size) * real.reshape(count, size, 1)
        operator = _shifted_laplacian(graphs)
        x = self._embed(graphs.nodes["vector"], graphs.nodes["word"])
        x *= Dropout(config.word_dropout)(jnp.ones((count, size)), rows).reshape(-1, 1)
        for _ in range(config.layers):
            x = jnp.where(real, x, 0)
            if config.filter == "fourier":
                x = nn.relu(FourierLayer(config.width)(x, bases))
            else:
                x = nn.relu(ChebyshevLayer(config.width, config.order)(x, operator))
        x = jnp.where(real, x, 0).reshape(count, size, -1)
        pooled = x.sum(axis=1) if config.pooling == "sum" else x.max(axis=1)
        pooled = Dropout(config.dropout)(pooled, rows)
        return Opinion(pooled, nn.Dense(self.labels, kernel_init=nn.initializers.zeros)(pooled))

    @nn.nowrap
    def _embed(self, vectors: Nodes, words: Array) -> Nodes:
        if not self.config.learned_words:
            return vectors
        shape = self.config.learned_words, self.config.learned_width
        table = self.param("kernel_words", nn.initializers.zeros, shape)
        return jnp.concatenate([vectors, table.at[words].get(mode="fill", fill_value=0)], axis=1)


def _shifted_laplacian(graphs: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """The graphs with the entries of L - I, which is -D^-1/2 A D^-1/2, on their edges."""
    degrees = jraph.segment_sum(graphs.edges, graphs.receivers, len(graphs.nodes["real"]))
    scales = jax.lax.rsqrt(jnp.where(degrees > 0, degrees, 1))
    return graphs._replace(edges=-graphs.edges * scales[graphs.senders] * scales[graphs.receivers])


def _propagate(operator: jraph.GraphsTuple, x: Nodes) -> Nodes:
    """`jraph.GraphConvolution` would ignore the edges' weights."""
    step = jraph.GraphNetwork(
        update_edge_fn=lambda weights, sent, *_: weights[:, None] * sent,
        update_node_fn=lambda _, sent, received, whole: received,
    )
    return step(operator._replace(nodes=x)).nodes
