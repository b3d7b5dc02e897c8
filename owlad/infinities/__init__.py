"""Derivatives through infinite operands, as in ``ndtr((np.inf - mu) / sigma)``.

The chain rule gives 0·∞ there, which is NaN. But ∞ / σ is ∞ for every σ, and Φ(∞) is 1, so the derivative is 0.
An op that is marked `saturates` is constant wherever an operand is infinite. Its rules are wrapped, so that they give
those entries the slope 0. Two kinds of infinity must still give a derivative that is not finite:

- A pole. `log(x)` has no infinite operand at 0, so it keeps its infinite slope, and 0 times that is still NaN.
  Otherwise the derivative of ``exp(log(x))`` at 0, which is 1, would come out as 0.
- An infinite result, such as ``log(1 + exp(x))`` once `exp` has overflowed. Reverse mode knows the results before it
  starts, and leaves 0·∞ alone if one is infinite. Forward mode knows them last, and then makes their tangents NaN.

On finite operands the op's own rule runs, so a compiled graph gains no nodes. compiler/api/infinity_checks.py has
`jit` record again if such a graph later meets an infinity.

constant_entries.py handles the other exact 0·∞: an infinite slope at an entry that `maximum` or `clip` holds constant.
"""
