"""Pure rules that grade a reply against a case."""
