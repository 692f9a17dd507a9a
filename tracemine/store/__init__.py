"""The SQLite adapters: the trace cache and the history."""
