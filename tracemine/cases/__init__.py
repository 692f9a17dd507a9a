"""The adapter for golden case files."""
