"""The pre-push hook: testing the commits that git is about to push."""
