"""The parts of a run: choosing cases, playing trials, grading them and keeping them. run.py puts them together."""
