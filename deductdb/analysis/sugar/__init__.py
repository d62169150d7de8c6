"""Desugaring: rewrites what the core form cannot say as plainer clauses and helper predicates."""
