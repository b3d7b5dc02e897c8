"""The compiler's public functions."""
