"""Forward, reverse, Taylor and batch mode: each level beside the function that drives it."""
