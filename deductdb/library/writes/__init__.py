"""Everything that changes a database, and the transactions and constraints around it."""
