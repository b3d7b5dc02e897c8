"""Run code as it was written, with its calls redirected to functions that take traced values."""
