"""Checks a Soufflé program, and translates it where its meaning differs from the usual."""
