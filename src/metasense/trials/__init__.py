"""The trial table: one row for each answer of each expert."""
