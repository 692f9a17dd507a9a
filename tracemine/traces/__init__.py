"""Pure rules that read, rank and group traces."""
