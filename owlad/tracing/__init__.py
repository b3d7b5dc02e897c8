"""What makes a traced value act as an ndarray: its operators and methods, and NumPy's override protocols."""
