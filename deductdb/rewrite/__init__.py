"""Passes from a core program to one with the same answers. Start at `pipeline`."""
