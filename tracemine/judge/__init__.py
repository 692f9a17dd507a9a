"""The adapters that ask a model."""
