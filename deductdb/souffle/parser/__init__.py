"""Parses Soufflé programs into the statements of `statements`."""
