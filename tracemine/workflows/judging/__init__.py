"""Judging rubrics, reviewing the judge, and measuring it."""
