"""Incremental view maintenance: what has changed in the tables, and what that does to an answer."""
