"""Classification scores, as EmoBox defines them."""

import numpy as np
from jaxtyping import Float, Int

Labels = Int[np.ndarray, " examples"]


def confusion(truth: Labels, predicted: Labels, count: int) -> Int[np.ndarray, "truth predicted"]:
    return np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)


def accuracy_scores(truth: Labels, predicted: Labels) -> dict[str, float]:
    """WA is accuracy, and UA the mean recall of the labels that truly occur."""
    from sklearn.metrics import precision_recall_fscore_support  # takes most of a second

    _, recall, f1, support = precision_recall_fscore_support(
        truth, predicted, average=None, zero_division=0
    )
    return {
        "wa": float(np.mean(truth == predicted)),
        "ua": float(recall[support > 0].mean()),
        "macro_f1": float(f1.mean()),
        "weighted_f1": float(np.average(f1, weights=support)),
    }


def balanced_weights(labels: Labels) -> Float[np.ndarray, " examples"]:
    """Weights with a mean of one, under which every label counts the same."""
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.mean()
