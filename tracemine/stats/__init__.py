"""Pure rules for intervals, comparisons and the gate."""
