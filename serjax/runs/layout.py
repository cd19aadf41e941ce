"""The names inside a run folder. docs/training.md describes each."""

FORMAT_VERSION = 1

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
FROZEN = "frozen"
CACHE = "cache"
EVALUATIONS = "evaluations"
FINAL = "final"
FRONT_END = "frontend"

MODEL_FILE = "model.json"
HEARD_FILE = "heard.json"
SCORES_FILE = "scores.npy"
QUALITY_FILE = "quality.npy"


def fold_name(number: int) -> str:
    return f"fold-{number}"
