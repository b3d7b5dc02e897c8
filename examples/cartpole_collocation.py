"""Swing a pole up on a cart with the least effort, by direct collocation.

The unknowns are the state and the force at each knot. The trapezoidal rule ties neighbouring knots together, so the
derivatives are sparse. owlad finds their patterns, and SciPy's trust-constr takes the matrices as they are.
The problem is that of Kelly, "An Introduction to Trajectory Optimization", SIAM Review 59 (2017).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import owlad

CART, POLE, LENGTH, GRAVITY = 1.0, 0.3, 0.5, 9.81
DURATION, KNOTS = 2.0, 101
STEP = DURATION / (KNOTS - 1)
START, GOAL = np.zeros(4), np.array([1.0, np.pi, 0.0, 0.0])


def rates(position, angle, speed, spin, force):
    """The state's rate of change. The pole hangs down at angle 0."""
    sin, cos = np.sin(angle), np.cos(angle)
    push = (force + POLE * sin * (LENGTH * spin**2 + GRAVITY * cos)) / (CART + POLE * sin**2)
    return np.stack([speed, spin, push, -(push * cos + GRAVITY * sin) / LENGTH], axis=-1)


def effort(z):
    return np.trapezoid(z[4::5] ** 2, dx=STEP)


def constraints(z):
    knots = z.reshape(KNOTS, 5)
    states, slopes = knots[:, :4], rates(*knots.T)
    defects = states[1:] - states[:-1] - STEP / 2 * (slopes[1:] + slopes[:-1])
    return np.concatenate([states[0] - START, defects.ravel(), states[-1] - GOAL])


def weighted_constraints(z, multipliers):
    return multipliers @ constraints(z)


def solve():
    guess = np.linspace([*START, 0], [*GOAL, 0], KNOTS).ravel()
    jacobian = owlad.jit(owlad.sparse_jacobian(constraints))
    hessian = owlad.jit(owlad.sparse_hessian(weighted_constraints))
    return scipy.optimize.minimize(
        effort,
        guess,
        method="trust-constr",
        jac=owlad.grad(effort),
        hess=owlad.sparse_hessian(effort),
        constraints=scipy.optimize.NonlinearConstraint(constraints, 0, 0, jac=jacobian, hess=hessian),
        options={"gtol": 1e-5},
    )


def plot(knots, pattern):
    figure, axes = plt.subplot_mosaic([["swing", "swing"], ["force", "pattern"]], figsize=(8, 6), layout="constrained")
    times, colours = np.linspace(0, DURATION, KNOTS), plt.get_cmap("viridis")
    tips = knots[:, 0] + LENGTH * np.sin(knots[:, 1]), -LENGTH * np.cos(knots[:, 1])
    axes["swing"].axhline(0, color="0.8", zorder=0)
    axes["swing"].plot(*tips, color="0.6", linewidth=0.8)
    for k in range(0, KNOTS, 5):
        colour = colours(times[k] / DURATION)
        axes["swing"].plot([knots[k, 0], tips[0][k]], [0, tips[1][k]], "-o", markevery=[1], color=colour)
    axes["swing"].set(aspect="equal", xlabel="position (m)", title="The pole every 0.1 s, from dark to light")
    axes["force"].plot(times, knots[:, 4])
    axes["force"].set(xlabel="time (s)", ylabel="force (N)")
    axes["pattern"].spy(pattern[:28, :35], markersize=3)
    axes["pattern"].set(xlabel="The top left of the Jacobian's pattern")
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/cartpole_collocation.png", dpi=120)
    print("The plot is in out/cartpole_collocation.png")


def main():
    result = solve()
    pattern = owlad.sparsity(constraints, result.x)
    print(f"The Jacobian is {pattern.shape[0]} × {pattern.shape[1]}, with {pattern.nnz} entries.")
    print(f"effort {result.fun:.2f} N²s, largest defect {result.constr_violation:.1e}, {result.nit} iterations")
    plot(result.x.reshape(KNOTS, 5), pattern)
    return result


if __name__ == "__main__":
    main()
