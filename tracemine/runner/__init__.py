"""A run: choosing cases, playing trials, grading them and keeping them. run.py puts the parts together."""
