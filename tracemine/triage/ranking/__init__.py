"""How suspect a trace is, why, and which others are like it."""
