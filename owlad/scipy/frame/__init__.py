"""How a call of SciPy's reaches its traced form, or is refused. It knows no particular function."""
