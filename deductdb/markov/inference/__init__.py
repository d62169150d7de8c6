"""Marginal probabilities and the most probable world of a ground network."""
