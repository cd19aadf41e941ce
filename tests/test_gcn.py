"""The GCN's two filters against dense float64 formulas, and fusion's rules."""

import itertools

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.special

from serjax.models.fusion import Fusion, FusionConfig, Opinion
from serjax.models.gcn import TextConfig, WordGcn
from serjax.text.graphs import fourier_bases, word_graphs
from serjax.text.lexicon import Lexicon
from serjax.text.tokens import MARKS
from serjax.text.transcripts import Transcripts
from serjax.training.calibration import fit_weights

WORDS = ["", *MARKS, *"abcdefgh"]
TEXTS = ["a b c d e f g h a !", "c unknown d", "h", "", "a a a a"]


def transcripts(width=6, texts=TEXTS):
    vectors = np.random.default_rng(0).normal(0.3, 1, (len(WORDS), width)).astype(np.float16)
    vectors[0] = 0
    return Transcripts(Lexicon(WORDS, vectors), texts, texts, fourier=True)


def laplacian(vectors):
    adjacency = np.zeros((len(vectors),) * 2)
    for i, (left, right) in enumerate(itertools.pairwise(vectors)):
        cosine = left @ right / max(np.linalg.norm(left) * np.linalg.norm(right), 1e-30)
        adjacency[i, i + 1] = adjacency[i + 1, i] = max(cosine, 0.05)
    scale = np.diag([degree**-0.5 if degree else 0 for degree in adjacency.sum(axis=1)])
    return np.eye(len(vectors)) - scale @ adjacency @ scale


def dense_logits(config, params, vectors):
    def dense(layer, x):
        return x @ layer["kernel"] + layer["bias"]

    x, matrix = vectors, laplacian(vectors) if config.edges else np.eye(len(vectors))
    values, basis = scipy.linalg.eigh(matrix)
    basis = basis * np.sign(basis[:1]) if config.edges else matrix
    for number in range(config.layers):
        if config.filter == "fourier":
            layer = params[f"FourierLayer_{number}"]
            x = basis @ dense(layer["Dense_1"], np.maximum(dense(layer["Dense_0"], basis.T @ x), 0))
        else:
            gains = [scipy.special.eval_chebyt(k, values - 1) for k in range(config.order + 1)]
            terms = np.hstack([basis * gain @ basis.T @ x for gain in gains])
            x = dense(params[f"ChebyshevLayer_{number}"]["Dense_0"], terms)
        x = np.maximum(x, 0)
    return dense(params["Dense_0"], x.sum(axis=0))


@pytest.mark.parametrize("edges", [True, False])
@pytest.mark.parametrize("kind", ["fourier", "chebyshev"])
def test_each_filter_is_its_formula_whatever_the_padding(kind, edges):
    config = TextConfig(filter=kind, order=3, width=8, edges=edges)
    model, everyone, random = WordGcn(config, 3), np.arange(len(TEXTS)), np.random.default_rng(1)
    tight, loose = transcripts().batch(everyone, 5, 10), transcripts().batch(everyone, 7)
    shapes = jax.eval_shape(model.init, jax.random.key(0), tight)["params"]
    params = jax.tree.map(lambda x: random.normal(0, 0.4, x.shape), shapes)
    rows = zip(tight.vectors.astype(float), tight.lengths, strict=True)
    expected = [dense_logits(config, params, vectors[:length]) for vectors, length in rows]
    loose.vectors[np.arange(32) >= loose.lengths[:, None]] = 77
    for batch in (tight, loose):
        logits = jax.jit(model.apply)({"params": params}, batch).logits
        np.testing.assert_allclose(logits[:5], expected, rtol=1e-4, atol=1e-4)


def test_equal_weights_give_the_closed_form_of_a_path():
    """Degree-weighted cosines, each of which starts positive."""
    places, degrees = np.arange(6), np.array([1, 2, 2, 2, 2, 1])
    expected = np.sqrt(degrees)[:, None] * np.cos(np.pi * np.outer(places, places) / 5)
    expected /= np.linalg.norm(expected, axis=0)
    np.testing.assert_allclose(fourier_bases(np.ones((1, 6, 2)))[0], expected, atol=1e-6)


def test_edges_join_neighbours_of_one_sentence():
    batch = transcripts(texts=["a a b", "c"]).batch(np.arange(2), 2, 3)
    graphs = word_graphs(batch)
    edges = zip(graphs.senders.tolist(), graphs.receivers.tolist(), graphs.edges, strict=True)
    weights = {(sender, receiver): weight for sender, receiver, weight in edges if weight}
    assert set(weights) == {(0, 1), (1, 0), (1, 2), (2, 1)}
    assert weights[0, 1] == pytest.approx(1) and weights[1, 2] == weights[2, 1] < 1
    assert (graphs.n_node.sum(), graphs.n_edge.sum()) == (6, len(graphs.edges))


def test_the_default_is_the_thesis_size():
    batch = transcripts(width=300).batch(np.arange(1), 1)
    shapes = jax.eval_shape(WordGcn(TextConfig(), 4).init, jax.random.key(0), batch)
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 32_004


# The thesis's example, whose printed softmaxes are wrong.
AUDIO, TEXT = np.array([0.2455, 0.3314, 0.2010, 0.2221]), np.array([0.1807, 0.2207, 0.2695, 0.3292])


@pytest.mark.parametrize(
    ("kind", "both"),
    [
        ("max", np.maximum(AUDIO, TEXT)),
        ("mean", AUDIO + TEXT),
        ("product", AUDIO * TEXT),
        ("learned", AUDIO**0.75 * TEXT**0.25),
        ("features", AUDIO * TEXT),  # until it is trained
    ],
)
def test_each_rule_and_a_missing_modality(kind, both):
    logits = {"audio": [0.3, 0.6, 0.1, 0.2], "text": [0.2, 0.4, 0.6, 0.8]}
    opinions = {
        name: Opinion(np.eye(3, dtype=np.float32), np.tile(x, (3, 1))) for name, x in logits.items()
    }
    inputs = opinions, np.array([[True, True], [True, False], [False, True]]), None
    fusion = Fusion(FusionConfig(kind))
    variables = fusion.init(jax.random.key(0), *inputs)
    variables["calibration"] = {"weights": np.array([0.75, 0.25])}
    found = jax.nn.softmax(fusion.apply(variables, *inputs))
    np.testing.assert_allclose(found, [both / both.sum(), AUDIO, TEXT], atol=1e-4)


def test_a_missing_modalitys_features_change_nothing():
    random, fusion = np.random.default_rng(0), Fusion(FusionConfig("features"))

    def inputs(seed):
        other = Opinion(*np.random.default_rng(seed).standard_normal((2, 2, 4), np.float32))
        opinions = {"audio": Opinion(np.eye(2, 4, dtype=np.float32), np.eye(2, 4)), "text": other}
        return opinions, np.array([[True, False], [True, True]]), None

    shapes = jax.eval_shape(fusion.init, jax.random.key(0), *inputs(0))
    variables = jax.tree.map(lambda x: random.normal(size=x.shape), shapes)
    first, second = (fusion.apply(variables, *inputs(seed)) for seed in (0, 1))
    assert np.abs(first - second).max(axis=1).astype(bool).tolist() == [False, True]


def test_learned_weights_recover_the_powers_that_drew_the_labels():
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.full(4, 0.5), (6000, 3))
    truth = (np.array([0.8, 0.3, 0]) @ np.log(scores) + random.gumbel(size=(6000, 4))).argmax(
        axis=1
    )
    scores[:2000, :2] = 0  # missing, which must not count against them
    np.testing.assert_allclose(fit_weights(scores, truth, np.ones(6000)), [0.8, 0.3, 0], atol=0.04)
