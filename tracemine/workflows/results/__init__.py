"""What stored runs come to: the summary, the trend, a comparison, the baseline."""
