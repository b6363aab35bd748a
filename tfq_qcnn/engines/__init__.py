"""Engines turn a circuit, its parameters and a batch of inputs into a table of probabilities."""
