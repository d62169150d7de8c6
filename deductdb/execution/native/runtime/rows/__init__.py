"""Relations as arrays of rows, with their indexes and hash aggregation."""
