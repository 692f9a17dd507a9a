"""The full-screen views. Textual is imported here and nowhere else."""
