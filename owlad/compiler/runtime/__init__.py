"""Build, cache, load and run the generated code."""
