"""Fits constants and parameters to the columns that they are compared with, or refuses them."""
