"""NumPy's other functions, mostly composed from the elementary ops."""
