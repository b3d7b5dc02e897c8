"""Minima: SciPy finds one, Newton's method polishes it, and its optimality conditions are differentiated."""
