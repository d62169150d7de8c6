"""The input and output directives of Soufflé programs."""
