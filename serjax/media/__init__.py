"""Decoding and encoding of audio files."""
