"""One module for each kind of benchmark. Its `rows(tiny)` yields the rows."""
