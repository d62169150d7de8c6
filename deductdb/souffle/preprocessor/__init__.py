"""The C preprocessor, through which Soufflé passes a program before it parses it."""
