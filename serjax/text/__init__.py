"""Words: tokens, their vectors, and the graph of a sentence."""
