"""What validation speakers set after training: the modalities' weights, and the confidence."""

from collections.abc import Callable

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float, Int

from serjax.models.fusion import CALIBRATION
from serjax.training.step import Variables

_BOUNDS = (0.2, 20.0)  # a few clips, all right, would otherwise ask for endless confidence
_PRIOR = 1.0  # in nats, toward the plain product; it matters only when examples are few


def calibrated(
    variables: Variables,
    scores: Callable[[Variables], Float[np.ndarray, "examples sources labels"]],
    truth: Int[np.ndarray, " examples"],
    weights: Float[np.ndarray, " examples"],
) -> Variables:
    """`scores` gives the fused probabilities, then each modality's."""
    values = dict(variables.get(CALIBRATION, {}))
    if not values:
        return variables
    variables = variables | {CALIBRATION: values}
    if "fusion" in values:
        [name] = values["fusion"]
        fit = fit_shares if name == "shares" else fit_weights
        values["fusion"] = {name: fit(scores(variables)[:, 1:], truth, weights)}
    if "temperature" in values:
        temperature = fit_temperature(scores(variables)[:, 0], truth, weights)
        values["temperature"] = {"value": np.float32(temperature)}
    return variables


def fit_weights(
    scores: Float[np.ndarray, "examples modalities labels"],
    truth: Int[np.ndarray, " examples"],
    weights: Float[np.ndarray, " examples"],
) -> Float[np.ndarray, " modalities"]:
    """The powers whose product has the least cross-entropy. Missing scores are zero."""
    present = scores.any(axis=2)
    rows = present.sum(axis=1) > 1  # the others do not depend on the powers
    logs = _logarithm(scores[rows]) * present[rows, :, None]

    def loss(powers: np.ndarray) -> float:
        prior = _PRIOR * np.square(powers - 1).sum()
        return _cross_entropy(powers @ logs, truth[rows], weights[rows]) + prior

    count = scores.shape[1]
    found = scipy.optimize.minimize(loss, np.ones(count), bounds=[(0, None)] * count)
    return found.x.astype(np.float32)


def fit_shares(
    scores: Float[np.ndarray, "examples modalities labels"],
    truth: Int[np.ndarray, " examples"],
    weights: Float[np.ndarray, " examples"],
) -> Float[np.ndarray, " modalities"]:
    """Likewise for a weighted mean. They add up to one."""
    present = scores.any(axis=2)
    rows = present.sum(axis=1) > 1

    def loss(logs: np.ndarray) -> float:
        mixed = _logarithm(scipy.special.softmax(logs) @ scores[rows])
        return _cross_entropy(mixed, truth[rows], weights[rows]) + _PRIOR * np.square(logs).sum()

    found = scipy.optimize.minimize(loss, np.zeros(scores.shape[1]))
    return scipy.special.softmax(found.x).astype(np.float32)


def fit_temperature(
    scores: Float[np.ndarray, "examples labels"],
    truth: Int[np.ndarray, " examples"],
    weights: Float[np.ndarray, " examples"],
) -> float:
    """The divisor of the logits that gives the least cross-entropy (Guo et al., 2017)."""
    logs = _logarithm(scores)
    found = scipy.optimize.minimize_scalar(
        lambda temperature: _cross_entropy(logs / temperature, truth, weights), bounds=_BOUNDS
    )
    return float(found.x)


def _logarithm(scores: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(scores, 1e-30), dtype=np.float64)


def _cross_entropy(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    return -float(weights @ scipy.special.log_softmax(logits, axis=1)[np.arange(len(truth)), truth])
