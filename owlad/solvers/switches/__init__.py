"""Find the jumps and kinks of a solver's function by its structure, and give the terms that they add to derivatives."""
