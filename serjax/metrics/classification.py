"""Classification scores, as EmoBox defines them."""

import numpy as np
from jaxtyping import Float, Int

Labels = Int[np.ndarray, " examples"]

_RESAMPLES = 2000


def confusion(truth: Labels, predicted: Labels, count: int) -> Int[np.ndarray, "truth predicted"]:
    return np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)


def accuracy_scores(truth: Labels, predicted: Labels) -> dict[str, float]:
    """WA is accuracy, and UA the mean recall of the labels that truly occur."""
    counts = confusion(truth, predicted, max(truth.max(), predicted.max()) + 1)
    return {name: float(value) for name, value in _scores(counts).items()}


def intervals(truth: Labels, predicted: Labels, speakers: np.ndarray) -> dict[str, list[float]]:
    """95% of each score's values when speakers are drawn with replacement. One speaker has none."""
    names, members = np.unique(speakers, return_inverse=True)
    if len(names) < 2:
        return {}
    size = max(truth.max(), predicted.max()) + 1
    counts = np.zeros((len(names), size, size))
    np.add.at(counts, (members, truth, predicted), 1)
    evenly = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), evenly, _RESAMPLES)
    scores = _scores(np.tensordot(draws, counts, 1))
    return {name: np.percentile(values, [2.5, 97.5]).tolist() for name, values in scores.items()}


def _scores(counts: Float[np.ndarray, "*draws truth predicted"]) -> dict[str, np.ndarray]:
    """From confusion matrices, since scikit-learn would take seconds over the resamples."""
    right, true, said = np.diagonal(counts, 0, -2, -1), counts.sum(-1), counts.sum(-2)
    f1 = 2 * right / np.maximum(true + said, 1)
    return {
        "wa": right.sum(-1) / true.sum(-1),
        "ua": np.mean(right / np.maximum(true, 1), -1, where=true > 0),
        "macro_f1": np.mean(f1, -1, where=true + said > 0),
        "weighted_f1": np.average(f1, -1, true),
    }


def reliability(
    truth: Labels, scores: Float[np.ndarray, "examples labels"]
) -> tuple[np.ndarray, ...]:
    """The examples, mean confidence and accuracy of each occupied tenth of confidence."""
    confidence, right = scores.max(axis=1), scores.argmax(axis=1) == truth
    bands = np.unique(np.minimum(confidence * 10, 9).astype(int), return_inverse=True)[1]
    counts = np.bincount(bands)
    return counts, np.bincount(bands, confidence) / counts, np.bincount(bands, right) / counts


def calibration_error(truth: Labels, scores: Float[np.ndarray, "examples labels"]) -> float:
    counts, confidence, accuracy = reliability(truth, scores)
    return float(np.average(np.abs(confidence - accuracy), weights=counts))


def balanced_weights(labels: Labels, power: float = 1.0) -> Float[np.ndarray, " examples"]:
    """Weights with a mean of one. At a `power` of 1 every label counts the same."""
    weights = np.bincount(labels)[labels] ** -float(power)
    return weights / weights.mean()
