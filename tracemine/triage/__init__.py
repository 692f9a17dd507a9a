"""Triage: which traces to read first, what people said of them, and where else a known failure happened."""
