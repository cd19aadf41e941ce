"""Audio as arrays: the one rate, the one layout, and which channels are worth keeping."""

SAMPLE_RATE = 16_000
