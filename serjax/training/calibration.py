"""Scales a trained model's confidence to its accuracy on speakers that it has not heard."""

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float, Int

_BOUNDS = (0.2, 20.0)  # a few clips, all right, would otherwise ask for endless confidence


def fit_temperature(
    scores: Float[np.ndarray, "examples labels"],
    truth: Int[np.ndarray, " examples"],
    weights: Float[np.ndarray, " examples"] | None,
) -> float:
    """The divisor of the logits that gives the least cross-entropy (Guo et al., 2017)."""
    logits = np.log(np.maximum(scores, 1e-30), dtype=np.float64)

    def loss(temperature: float) -> float:
        logs = scipy.special.log_softmax(logits / temperature, axis=1)
        return -float(np.average(logs[np.arange(len(truth)), truth], weights=weights))

    return float(scipy.optimize.minimize_scalar(loss, bounds=_BOUNDS).x)
