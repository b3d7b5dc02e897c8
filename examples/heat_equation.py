"""Fit the diffusivity of a rod to noisy thermometers, with error bars from the Hessian.

The solver is ordinary NumPy, with `np.zeros` and updates in place. Only its import has changed.
"""

from pathlib import Path

import matplotlib.pyplot as plt
from scipy.optimize import minimize

import owlad
import owlad.numpy as np

CELLS, STEPS, DURATION = 21, 120, 0.06
SENSORS, EVERY, NOISE = [3, 7, 10, 13, 17], 6, 0.01
TRUE_DIFFUSIVITY = np.array([0.8, 1.6])  # At the left end and at the right; linear in between.


def solve(diffusivity):
    """The temperature at each time and place, for u_t = (κ(x) u_x)_x with cold ends."""
    x = np.linspace(0, 1, CELLS)
    dx, dt = x[1] - x[0], DURATION / STEPS
    kappa = diffusivity[0] + (diffusivity[1] - diffusivity[0]) * (x[:-1] + dx / 2)

    u = np.zeros(CELLS)
    u[1:-1] = np.exp(-((x[1:-1] - 0.5) ** 2) / 0.02)
    history = np.zeros((STEPS + 1, CELLS))
    history[0] = u
    for n in range(STEPS):
        flux = kappa * (u[1:] - u[:-1]) / dx
        u[1:-1] += dt / dx * (flux[1:] - flux[:-1])
        history[n + 1] = u
    return history


def readings(diffusivity):
    return solve(diffusivity)[::EVERY, SENSORS]


def misfit(diffusivity, measured):
    """The negative log-likelihood, up to a constant."""
    return 0.5 * np.sum(((readings(diffusivity) - measured) / NOISE) ** 2)


def fit(measured):
    """The most likely diffusivity, and its covariance: the inverse of the Hessian there."""
    result = minimize(
        owlad.value_and_grad(misfit),
        x0=np.array([1.0, 1.0]),
        args=(measured,),
        method="trust-ncg",
        jac=True,
        hessp=owlad.hvp(misfit),
        options={"initial_trust_radius": 0.2, "max_trust_radius": 0.4},  # The scheme is stable for κ < 2.5.
    )
    if not result.success:
        raise RuntimeError(result.message)
    return result.x, np.linalg.inv(owlad.hessian(misfit)(result.x, measured))


def plot(measured, estimate):
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    times = np.linspace(0, DURATION, STEPS + 1)
    history = solve(estimate)
    for sensor, column in zip(SENSORS, measured.T, strict=True):
        (line,) = axes.plot(times, history[:, sensor], label=f"x = {sensor / (CELLS - 1):.2f}")
        axes.plot(times[::EVERY], column, ".", color=line.get_color())
    axes.set(xlabel="time", ylabel="temperature", title="Readings, and the fitted model")
    axes.legend()
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/heat_equation.png", dpi=110)


def main():
    clean = readings(TRUE_DIFFUSIVITY)
    measured = clean + np.random.default_rng(0).normal(0, NOISE, clean.shape)
    estimate, covariance = fit(measured)
    errors = np.sqrt(np.diag(covariance))
    for end, value, error, truth in zip(("left", "right"), estimate, errors, TRUE_DIFFUSIVITY, strict=True):
        print(f"diffusivity at the {end}: {value:.3f} ± {error:.3f} (true value {truth})")
    plot(measured, estimate)
    return estimate, errors


if __name__ == "__main__":
    main()
