"""Readers and writers for each format."""
