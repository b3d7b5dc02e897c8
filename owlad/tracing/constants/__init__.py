"""The plain arrays that traced code uses as constants. The user may change one before the reverse sweep needs it.

A small array is copied. A large one is *borrowed*: it is kept with its checksum, and a change to it is an error.
"""
