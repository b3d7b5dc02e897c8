"""Identify a plant from 100,000 samples by maximum likelihood, with error bars from the Hessian.

Two carts are joined by springs. A known force and a random one push the first, and both positions are measured with
noise. A Kalman filter gives the likelihood. It is a `scan`, so `jit` compiles one step, whatever the number of samples.
"""

import time

import numpy as np
import scipy.optimize

import owlad
from owlad import linalg

DT = 0.05
NAMES = "wall spring", "coupling spring", "damping", "force noise", "sensor noise"
TRUE = np.array([4.0, 9.0, 0.3, 0.5, 0.02])
GUESS = np.array([3.0, 12.0, 0.6, 1.0, 0.05])
C = np.eye(2, 4)


def sampled(wall, coupling, damping):
    """A and b in x⁺ = Ax + bu, for the two positions and the two speeds, under a force that is held for each step."""
    rates = np.array(
        [
            [0, 0, 1, 0, 0],
            [0, 0, 0, 1, 0],
            [-wall - coupling, coupling, -damping, 0, 1],
            [coupling, -coupling, 0, -damping, 0],
            [0, 0, 0, 0, 0],
        ]
    )
    step = linalg.expm(DT * rates)
    return step[:4, :4], step[:4, 4]


def simulate(samples, rng):
    """The known forces, and the measured positions."""
    A, b = sampled(*TRUE[:3])
    forces = np.repeat(rng.choice([-1.0, 1.0], samples), 8)[:samples]
    pushes = forces + TRUE[3] * rng.standard_normal(samples)
    positions = owlad.jit(lambda pushes: owlad.scan(lambda x, u: (A @ x + b * u, C @ x), np.zeros(4), pushes)[1])(
        pushes
    )
    return forces, positions + TRUE[4] * rng.standard_normal((samples, 2))


def negative_log_likelihood(log_parameters, forces, measured):
    """Up to a constant. Each error of prediction is Gaussian, and independent of the others."""
    wall, coupling, damping, force_noise, sensor_noise = np.exp(log_parameters)
    A, b = sampled(wall, coupling, damping)
    Q, R = force_noise**2 * np.outer(b, b), sensor_noise**2 * np.eye(2)

    def step(estimate, sample):
        (x, P), (force, y) = estimate, sample
        error, spread = y - C @ x, C @ P @ C.T + R
        gain = np.linalg.solve(spread, C @ P).T
        x, P = x + gain @ error, P - gain @ C @ P
        P = A @ P @ A.T + Q
        surprise = 0.5 * (error @ np.linalg.solve(spread, error) + linalg.logdet(spread))
        return (A @ x + b * force, 0.5 * (P + P.T)), surprise

    _, surprises = owlad.scan(step, (np.zeros(4), np.eye(4)), (forces, measured))
    return np.sum(surprises)


def main(samples=100_000):
    data, start = simulate(samples, np.random.default_rng(0)), time.perf_counter()
    # The mean has the same scale for any number of samples, which suits the optimiser's tolerances.
    objective = owlad.jit(owlad.value_and_grad(lambda p, *data: negative_log_likelihood(p, *data) / samples))
    fit = scipy.optimize.minimize(objective, np.log(GUESS), args=data, jac=True, tol=1e-6)
    information = owlad.jit(owlad.hessian(negative_log_likelihood))(fit.x, *data)
    estimates = np.exp(fit.x)
    errors = estimates * np.sqrt(np.diag(np.linalg.inv(information)))

    print(f"{samples:,} samples: {fit.nfev} gradients and a Hessian in {time.perf_counter() - start:.1f} s")
    for name, estimate, error, true in zip(NAMES, estimates, errors, TRUE, strict=True):
        print(f"{name:>15}: {estimate:.5f} ± {error:.5f} (true value {true})")
    return estimates, errors


if __name__ == "__main__":
    main()
