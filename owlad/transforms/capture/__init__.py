"""Find the traced values that a function captures, and make them operands."""
