"""Connections and selects through SQLAlchemy."""
