"""`numpy.polynomial` for traced values: the maths of its `families`, its `classes`, and the `modules` of both."""
