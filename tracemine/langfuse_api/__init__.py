"""The HTTP adapter for Langfuse."""
