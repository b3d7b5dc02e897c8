"""The elementary ops, each a value with its rules."""
