"""Splits delimited text into rows and cells."""
