"""Magic sets: constants and parameters restrict what the rules derive."""
