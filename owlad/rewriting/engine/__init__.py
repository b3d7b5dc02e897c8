"""Apply a rewrite of syntax to a function that already exists. This folder knows nothing of any one rewrite."""
