"""What stored runs come to: the gate, the statistics, the trend, comparisons, reports and the baseline."""
