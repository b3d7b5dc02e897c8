"""The first IR: a recorded list of ops, and the passes that simplify it."""
