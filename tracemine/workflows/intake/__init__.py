"""Filling the trace cache, from Langfuse or from files."""
