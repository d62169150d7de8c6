"""Turns a model and its evidence into a ground network, by Datalog queries."""
