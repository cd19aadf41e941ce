"""Measured responses, in the place of simulated ones."""
