"""Find which entries of a Jacobian or a Hessian can be non-zero, and compute only those."""
