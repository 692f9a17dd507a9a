"""Pure rules that read traces."""
