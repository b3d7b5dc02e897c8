"""From a graph to the second IR: buffers, loop nests and scalar statements."""
