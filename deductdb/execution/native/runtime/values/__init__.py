"""Dictionary encoding of values, their order, and the fast paths of built-in functions."""
