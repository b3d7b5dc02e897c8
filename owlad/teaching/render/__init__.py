"""Show the steps as a table, a graph or a page."""
