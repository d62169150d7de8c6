"""Weighted rules, as the plain Datalog that finds their candidate atoms and ground clauses."""
