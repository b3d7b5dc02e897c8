"""Scaled dot-product attention, tiled so that its memory is linear in the length.

`interface` and `options` turn the user's arguments into the operands of two ops (`ops`). Their values
come from `kernels`, one tile at a time (`tiles`), and their other derivatives from `dense`.
"""
