"""Corpora to records, and caches of frozen stages."""
