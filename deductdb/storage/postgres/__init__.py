"""PostgreSQL: transactions, the schema and its types."""
