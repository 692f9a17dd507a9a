"""Keeping the ranking current, and what is built on it: modes, a sitting, a scan."""
