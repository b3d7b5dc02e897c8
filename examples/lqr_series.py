"""Expand an LQR cost to order 20 in a plant parameter, and watch the series converge to the re-solved cost.

The plant is a pole balanced on a cart, and the parameter is the pole's length. One call of `taylor`
solves one Riccati equation. Its 21 coefficients then give the optimal cost of other poles.
"""

import numpy as np

import owlad
from owlad.linalg import care

CART, BOB, GRAVITY, LENGTH = 1.0, 0.2, 9.81, 0.5
ORDER, CHANGES = 20, (-0.2, -0.1, 0.1, 0.2)


def cost(length):
    """The optimal cost of bringing the pole upright from a tilt of 0.1 rad."""
    a = np.array(
        [
            [0, 1, 0, 0],
            [0, 0, -BOB * GRAVITY / CART, 0],
            [0, 0, 0, 1],
            [0, 0, (CART + BOB) * GRAVITY / (CART * length), 0],
        ]
    )
    b = np.array([0, 1 / CART, 0, -1 / (CART * length)])
    start = np.array([0, 0, 0.1, 0])
    return start @ care(a, b, np.diag([1.0, 1.0, 10.0, 1.0]), 0.1) @ start


def main():
    """Print, and return, the relative error of each partial sum at each other length."""
    terms = owlad.taylor(cost, LENGTH, ORDER)
    exact = np.array([cost(LENGTH + change) for change in CHANGES])
    partial_sums = np.cumsum(terms[:, None] * np.array(CHANGES) ** np.arange(ORDER + 1)[:, None], axis=0)
    errors = np.abs(partial_sums / exact - 1)

    print(f"The cost is {terms[0]:.6f} for a pole of {LENGTH} m.\n")
    print("length (m)     ", *(f"{LENGTH + change:12.1f}" for change in CHANGES))
    print("re-solved cost ", *(f"{value:12.8f}" for value in exact))
    for order in (0, 1, 2, 4, 8, 12, 16, ORDER):
        print(f"error, order {order:2}", *(f"{error:12.1e}" for error in errors[order]))
    return errors


if __name__ == "__main__":
    main()
