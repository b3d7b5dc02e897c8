"""Inverse optimal control: recover the state cost Q from a regulator's observed gains.

The idea of fitting Q by gradients through the Riccati equation is from Kao and Hennequin,
arXiv:2011.11430. Gains fix a cost only up to scale, so R is known. Nor can m·n gains fix all of a
symmetric Q in general, so Q is diagonal.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import owlad
from owlad import control

# Two carts on springs, each with its own motor. The states are both positions, then both speeds.
A = np.array([[0, 0, 1, 0], [0, 0, 0, 1], [-2, 1, -0.1, 0], [1, -1, 0, -0.1]])
PLANT = control.c2d(control.ss(A, np.eye(4, 2, -2), np.eye(4), 0), 0.1)
STATES = "position 1", "position 2", "speed 1", "speed 2"
TRUE = np.array([8.0, 3.0, 0.5, 2.0])


def gain(weights):
    return control.dlqr(PLANT, np.diag(weights), np.eye(2))[0]


def main():
    observed = gain(TRUE) + 0.005 * np.random.default_rng(0).standard_normal((2, 4))

    def mismatch(log_weights):
        return np.ravel(gain(np.exp(log_weights)) - observed)

    fit = scipy.optimize.least_squares(mismatch, np.zeros(4), jac=owlad.jacobian(mismatch))
    weights = np.exp(fit.x)
    print(f"true weights:      {TRUE}\nrecovered weights: {weights.round(3)}, from {fit.njev} Jacobians")

    figure, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
    places = np.arange(4)
    for shift, values, name in ((-0.27, np.ones(4), "first guess"), (0, weights, "recovered"), (0.27, TRUE, "true")):
        ax.bar(places + shift, values, 0.25, label=name)
    ax.set_xticks(places, STATES)
    ax.set_ylabel("weight in Q")
    ax.legend(frameon=False)
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/inverse_lqr.png", dpi=120)
    print("The plot is in out/inverse_lqr.png")
    return weights


if __name__ == "__main__":
    main()
