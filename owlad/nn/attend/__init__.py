"""Scaled dot-product attention, tiled so that its memory is linear in the length.

`api` and `arguments` turn the user's arguments into the `operands` of two `ops`: attention, and its gradient.
`kernels` computes their values, one tile at a time (`tiles`). Forward mode and higher derivatives come from `dense`.
"""
