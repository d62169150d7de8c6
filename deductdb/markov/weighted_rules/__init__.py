"""Inference and learning for weighted rules in Datalog."""
