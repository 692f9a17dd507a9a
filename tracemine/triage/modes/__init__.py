"""The failure modes that the team has named: their file, what is filed under them, and their trends."""
