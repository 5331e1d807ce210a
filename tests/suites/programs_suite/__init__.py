"""Outside programs, in each ABI that they come in."""
