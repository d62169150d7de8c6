"""Bound queries of typical applications, beside hand-written SQL."""
