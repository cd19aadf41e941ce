"""The names that all corpora share, so that a model from one can be scored on another."""

from enum import StrEnum


class Emotion(StrEnum):
    """Labels of the named corpora. Manifests and folders may use any text."""

    ANGRY = "angry"
    BORED = "bored"
    CALM = "calm"
    DISGUST = "disgust"
    FEARFUL = "fearful"
    HAPPY = "happy"
    NEUTRAL = "neutral"
    SAD = "sad"
    SURPRISED = "surprised"
