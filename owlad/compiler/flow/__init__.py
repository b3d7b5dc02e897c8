"""Loops, branches and calls as ops: how their graphs are recorded and differentiated, and made ready for a backend."""
