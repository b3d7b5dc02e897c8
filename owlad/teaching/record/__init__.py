"""Run a function, and note each step with its derivative."""
