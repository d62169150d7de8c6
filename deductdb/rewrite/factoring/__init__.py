"""Factoring: a bound recursion over pairs becomes one over single nodes. Magic sets apply it."""
