"""Turning what is owed to Langfuse into items, sending them, and reading them back."""
