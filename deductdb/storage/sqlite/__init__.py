"""SQLite: transactions, the schema and bulk reads."""
