"""Find the stiffest beam that a given amount of material can make, by topology optimisation.

Each square element has a density between 0 and 1. The stiffness matrix is assembled from those, and `spsolve` gives
the 22,000 displacements. The gradient in all 10,800 densities reuses that one factorisation, and no adjoint is derived
by hand. The method is SIMP with a density filter and the optimality criteria update (Bendsøe and Sigmund, 2003).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq

import owlad
from owlad.scipy import sparse
from owlad.scipy.sparse.linalg import spsolve

FILL, PENALTY, VOID, POISSON, MOVE = 0.45, 3, 1e-9, 0.3, 0.2
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness():
    """The 8 × 8 stiffness of a unit square in plane stress, by Gauss's rule."""
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    signs, stiffness = 2 * CORNERS - 1, np.zeros((8, 8))
    for point in signs / np.sqrt(3):
        dx, dy = (signs * (1 + signs * point)[:, ::-1] / 2).T  # The slopes of the four shape functions.
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = dx, dy, dy, dx
        stiffness += strain.T @ elasticity @ strain / 4
    return stiffness


class Beam:
    """The right half of a beam that rests on its two ends, with a load on the middle of its top."""

    def __init__(self, length, height):
        self.shape = length, height
        nodes = np.arange((length + 1) * (height + 1)).reshape(length + 1, height + 1)
        corners = np.stack([nodes[i : length + i, j : height + j].ravel() for i, j in CORNERS], axis=1)
        unknowns = (2 * corners[:, :, None] + [0, 1]).reshape(-1, 8)
        self.rows, self.columns = np.repeat(unknowns, 8, axis=1).ravel(), np.tile(unknowns, 8).ravel()
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[0, -1] + 1] = -1
        self.free = np.setdiff1d(np.arange(2 * nodes.size), [*2 * nodes[0], 2 * nodes[-1, 0] + 1])
        self.smoothing = sparse.kron(blur(length, height / 15), blur(height, height / 15), format="csr")

    def density(self, design):
        """A local average of the design, which rules out chequerboards."""
        return self.smoothing @ design

    def compliance(self, design):
        """The work done by the load: the less, the stiffer."""
        modulus = VOID + self.density(design) ** PENALTY
        entries = np.outer(modulus, element_stiffness()).ravel()
        stiffness = sparse.csc_array((entries, (self.rows, self.columns)))
        load = self.load[self.free]
        return load @ spsolve(stiffness[self.free, :][:, self.free], load, permc_spec="MMD_AT_PLUS_A")


def blur(size, radius):
    """The matrix of a weighted average over the neighbours along one axis."""
    offsets = np.arange(-int(radius), int(radius) + 1)
    weights = sparse.diags_array(radius + 0.1 - np.abs(offsets), offsets=offsets, shape=(size, size))
    return sparse.diags_array(1 / weights.sum(axis=1)) @ weights


def improved(beam, design, gradient):
    """Move material to where it buys the most stiffness, at the price that keeps its amount."""
    cost = owlad.grad(lambda x: beam.density(x).sum())(design)

    def at(log_price):
        wanted = design * np.sqrt(np.maximum(-gradient, 0) / cost / np.exp(log_price))
        return np.clip(wanted, np.maximum(design - MOVE, 0), np.minimum(design + MOVE, 1))

    return at(brentq(lambda log_price: cost @ (at(log_price) - FILL), -40, 40))


def plot(beam, design, history):
    figure, (top, bottom) = plt.subplots(2, figsize=(8, 3.8), layout="constrained")
    half = beam.density(design).reshape(beam.shape)
    top.imshow(np.vstack([half[::-1], half]).T, cmap="gray_r", origin="lower", vmin=0, vmax=1)
    top.set(title=f"The stiffest beam that is {FILL:.0%} solid ({len(beam.free):,} unknowns)", xticks=[], yticks=[])
    bottom.plot(history)
    bottom.set(xlabel="step", ylabel="compliance", ylim=(0, None))
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/topology_optimisation.png", dpi=110)


def main(length=180, height=60, steps=40):
    beam, design, history = Beam(length, height), np.full(length * height, FILL), []
    for _ in range(steps):
        compliance, gradient = owlad.value_and_grad(beam.compliance)(design)
        design = improved(beam, design, gradient)
        history.append(compliance)
    print(f"{len(beam.free):,} unknowns: the compliance fell from {history[0]:.0f} to {history[-1]:.0f}")
    plot(beam, design, history)
    return beam, design, history


if __name__ == "__main__":
    main()
