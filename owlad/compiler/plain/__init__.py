"""Turn plain `for`, `while` and `if` into loops and branches of the graph, wherever that means the same."""
