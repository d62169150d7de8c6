"""A session's clauses: adding, retracting and checking them."""
