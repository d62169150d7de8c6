"""Learns the weights of formulas from complete databases."""
