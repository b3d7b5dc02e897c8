"""The user's mutable array: handles on immutable values, views, the log of writes, and conversion."""
