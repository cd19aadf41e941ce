"""One manifest from any corpus."""
