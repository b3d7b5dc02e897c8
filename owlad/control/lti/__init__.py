"""Linear time-invariant systems: making and connecting them, their poles and their responses."""
