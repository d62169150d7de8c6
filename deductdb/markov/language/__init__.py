"""Models, formulas and evidence, and their text in Alchemy's syntax."""
