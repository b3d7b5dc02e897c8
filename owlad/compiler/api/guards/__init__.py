"""Find what a function reads from outside its arguments, and test quickly whether any of it has changed."""
