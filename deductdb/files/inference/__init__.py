"""Infers a file's header and the types of its columns."""
