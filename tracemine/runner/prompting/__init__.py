"""Testing a prompt with no agent: where it comes from, its variables, and a tool loop on a model."""
