"""Fit a Kalman filter's noise levels by maximum likelihood, through `dlqe`.

The filter's innovations are independent and Gaussian, which gives the likelihood. Its gradient
drives the fit, and its Hessian gives the standard errors.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import owlad
from owlad import control

# A lightly damped mass on a spring, shaken by a random force. Its position is measured.
PLANT = control.c2d(control.ss([[0, 1], [-4, -0.4]], [0, 1], [1, 0], 0), 0.1)
NAMES = "force", "sensor"
TRUE = np.array([2.0, 0.1])


def simulate(steps, rng):
    state, measured = np.zeros(2), []
    for force, error in TRUE * rng.standard_normal((steps, 2)):
        measured.append(PLANT.C[0] @ state + error)
        state = PLANT.A @ state + PLANT.B[:, 0] * force
    return np.array(measured)


def predict(log_noise, measured):
    """The steady-state filter's prediction of each measurement, and the variance of its errors."""
    force, sensor = np.exp(2 * log_noise)
    L, P, _ = control.dlqe(PLANT, force, sensor)
    C, gain, transition = PLANT.C[0], L[:, 0], PLANT.A - L @ PLANT.C
    estimates = [np.zeros(2)]
    for y in measured[:-1]:
        estimates.append(transition @ estimates[-1] + gain * y)
    return np.stack(estimates) @ C, C @ P @ C + sensor


def negative_log_likelihood(log_noise, measured):
    predicted, variance = predict(log_noise, measured)
    return 0.5 * np.sum(np.log(2 * np.pi * variance) + (measured - predicted) ** 2 / variance)


def main(steps=1000):
    measured, guess = simulate(steps, np.random.default_rng(0)), np.log([0.3, 0.5])
    fit = scipy.optimize.minimize(owlad.value_and_grad(negative_log_likelihood), guess, args=(measured,), jac=True)
    information = owlad.hessian(negative_log_likelihood)(fit.x, measured)
    noise = np.exp(fit.x)
    errors = noise * np.sqrt(np.diag(np.linalg.inv(information)))
    for name, estimate, error, true in zip(NAMES, noise, errors, TRUE, strict=True):
        print(f"{name:>6} noise: {estimate:.3f} ± {error:.3f} (true value {true})")

    figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
    time, last = PLANT.dt * np.arange(steps), slice(-150, None)
    ax.plot(time[last], measured[last], ".", color="0.5", label="measured")
    for log_noise, name in ((guess, "first guess"), (fit.x, "fitted")):
        ax.plot(time[last], predict(log_noise, measured)[0][last], label=f"predicted, {name} noise")
    ax.set(xlabel="time (s)", ylabel="position")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/kalman_noise_fit.png", dpi=120)
    print("The plot is in out/kalman_noise_fit.png")
    return noise, errors


if __name__ == "__main__":
    main()
