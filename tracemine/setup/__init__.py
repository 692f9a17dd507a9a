"""Setting a project up, and testing its connections."""
