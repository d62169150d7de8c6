"""Weighted rules in a session: inferring what a query reads, and learning weights."""
