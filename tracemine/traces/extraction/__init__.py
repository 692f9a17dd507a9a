"""From a tree of observations to its conversation. extract.py is the way in."""
