"""Factoring: a bound recursion over pairs becomes a recursion over single nodes."""
