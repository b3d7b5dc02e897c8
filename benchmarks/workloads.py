"""Objectives written once, for any library `xp` that spells its functions as NumPy does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    """`objective(xp, convert)` gives the function; `convert` turns NumPy data into the library's."""

    name: str
    objective: Callable
    x: np.ndarray


def pendulum_step(xp, q, v, gravity, damping):
    return q + 0.01 * v, v + 0.01 * (-gravity * xp.sin(q) - damping * v)


def pendulum(steps):
    def objective(xp, convert):
        def f(x):
            q, v, gravity, damping = x[0], x[1], x[2], x[3]
            for _ in range(steps):
                q, v = pendulum_step(xp, q, v, gravity, damping)
            return q * q + v * v

        return f

    return Workload(f"pendulum, {steps} Euler steps", objective, np.array([1.0, 0.0, 9.81, 0.1]))


def rosenbrock(n):
    def objective(xp, convert):
        return lambda x: xp.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return Workload(f"Rosenbrock, n = {n:,}", objective, np.random.default_rng(0).uniform(-1, 1, n))


def logistic(rows, columns):
    rng = np.random.default_rng(1)
    data = rng.standard_normal((rows, columns)), rng.choice([-1.0, 1.0], rows)

    def objective(xp, convert):
        features, labels = map(convert, data)
        return lambda w: xp.mean(xp.log1p(xp.exp(-labels * (features @ w)))) + 0.01 * xp.sum(w * w)

    return Workload(f"logistic regression, {rows:,} × {columns}", objective, 0.1 * rng.standard_normal(columns))


def gaussian_process(n):
    rng = np.random.default_rng(2)
    t = np.sort(rng.uniform(0, 10, n))
    data = (t[:, None] - t) ** 2, np.sin(t) + 0.1 * rng.standard_normal(n), np.eye(n)

    def objective(xp, convert):
        distances, y, eye = map(convert, data)

        def f(p):
            kernel = xp.exp(p[0]) * xp.exp(-0.5 * distances / xp.exp(2 * p[1])) + xp.exp(p[2]) * eye
            return 0.5 * (y @ xp.linalg.solve(kernel, y) + xp.linalg.slogdet(kernel)[1])

        return f

    return Workload(f"GP likelihood, n = {n}", objective, np.array([0.1, 0.2, -2.0]))


def mixture(points, dimensions, components):
    rng = np.random.default_rng(3)
    data = rng.standard_normal((points, dimensions))
    cut = components * (1 + dimensions)

    def objective(xp, convert):
        y = convert(data)

        def log_sum_exp(a):
            peak = xp.max(a, axis=-1, keepdims=True)
            return xp.log(xp.sum(xp.exp(a - peak), axis=-1)) + peak[..., 0]

        def f(p):
            weights, means = p[:components], p[components:cut].reshape(components, dimensions)
            log_precisions = p[cut:].reshape(components, dimensions)
            z = (y[:, None, :] - means) * xp.exp(log_precisions)
            terms = weights + xp.sum(log_precisions, axis=1) - 0.5 * xp.sum(z * z, axis=2)
            return points * log_sum_exp(weights) - xp.sum(log_sum_exp(terms))

        return f

    name = f"Gaussian mixture, {points:,} × {dimensions} × {components}"
    return Workload(name, objective, 0.3 * rng.standard_normal(cut + components * dimensions))


def jax_x64():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax
