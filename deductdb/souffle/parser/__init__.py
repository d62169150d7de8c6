"""Reads programs in the dialect of Soufflé. `analysis.souffle` puts them on the common tree."""
