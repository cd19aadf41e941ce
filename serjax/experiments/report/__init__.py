"""A run's results as one self-contained page, and as rows for the terminal."""
