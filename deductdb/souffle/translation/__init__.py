"""Checks a Soufflé program, and translates it to deductdb's syntax tree."""
