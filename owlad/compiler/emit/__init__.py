"""Write graphs and programs out as C, CUDA and Python."""
