"""The store for one process: a SQLite file."""
