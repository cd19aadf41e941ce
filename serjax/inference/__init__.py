"""Enhancing and recognising recordings."""
