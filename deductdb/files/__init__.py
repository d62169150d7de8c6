"""Files as people save them: reading them as tables, and writing answers to them."""
