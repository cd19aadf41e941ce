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
    if len(set(speakers)) < 2:
        return {}
    scores = _resampled_scores(truth, predicted, speakers)
    return {name: np.percentile(values, [2.5, 97.5]).tolist() for name, values in scores.items()}


def paired_tests(
    truth: Labels, before: Labels, after: Labels, speakers: np.ndarray
) -> dict[str, float | None]:
    """The gains of `after`, and one-tailed tests of whether it is right more often.

    The t-test takes examples as independent. The bootstrap draws speakers, so it needs two.
    """
    import scipy.stats

    gains = np.subtract(after == truth, before == truth, dtype=float)
    old, new = (accuracy_scores(truth, x) for x in (before, after))
    found: dict[str, float | None] = {f"{x}_gain": new[x] - old[x] for x in ("wa", "ua")}
    if np.ptp(gains):
        found["p_t_test"] = float(scipy.stats.ttest_1samp(gains, 0, alternative="greater").pvalue)
    else:  # where the statistic would divide by zero
        found["p_t_test"] = float(gains[0] <= 0) if len(gains) > 1 else None
    if len(set(speakers)) < 2:
        return found | {"p_bootstrap": None}
    was, now = (_resampled_scores(truth, x, speakers) for x in (before, after))
    found["p_bootstrap"] = float(np.sum(now["wa"] <= was["wa"]) + 1) / (_RESAMPLES + 1)
    for name in ("wa", "ua"):
        low, high = np.percentile(now[name] - was[name], [2.5, 97.5]).tolist()
        found |= {f"{name}_low": low, f"{name}_high": high}
    return found


def _resampled_scores(
    truth: Labels, predicted: Labels, speakers: np.ndarray
) -> dict[str, np.ndarray]:
    """The draws depend on the speakers alone, so two systems' are paired."""
    names, members = np.unique(speakers, return_inverse=True)
    size = max(truth.max(), predicted.max()) + 1
    counts = np.zeros((len(names), size, size))
    np.add.at(counts, (members, truth, predicted), 1)
    evenly = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), evenly, _RESAMPLES)
    return _scores(np.tensordot(draws, counts, 1))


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
