"""Folds, cross-validation, evaluation and reports."""
