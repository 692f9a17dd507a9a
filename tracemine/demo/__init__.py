"""Sample traffic and an example agent."""
