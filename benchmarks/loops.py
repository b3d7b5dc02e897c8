"""Simulations, filters and factorisations whose gradients run through a long loop.

Each is written once, for a `Style`: a library, and its way to loop and to write into an array. Every loss is a sum of
squares, since a linear stencil's plain sum folds away.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

INSIDE = np.s_[1:-1, 1:-1]


class Style(NamedTuple):
    """`write(a, index, value)` gives `a` with those entries replaced. If not `shrinks`, every shape is fixed."""

    xp: Any
    fori_loop: Callable
    scan: Callable
    write: Callable
    shrinks: bool = True


class Loop(NamedTuple):
    """`objective(style)` gives the function of `x`."""

    name: str
    objective: Callable
    x: np.ndarray


def assign(a, index, value):
    a[index] = value
    return a


def python_loop(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


def python_scan(f, carry, xs):
    ys = []
    for x in xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, None if ys[0] is None else np.stack(ys)


def style_of(name):
    """The style "python" has plain loops, and "owlad" and "jax" have those libraries' own."""
    if name == "python":
        return Style(np, python_loop, python_scan, assign)
    if name == "owlad":
        import owlad

        return Style(np, owlad.fori_loop, owlad.scan, assign)
    from benchmarks.workloads import jax_x64

    jax = jax_x64()
    return Style(jax.numpy, jax.lax.fori_loop, jax.lax.scan, lambda a, index, x: a.at[index].set(x), shrinks=False)


def oscillator(steps):
    """Duffing's oscillator with a periodic force, by the symplectic Euler method."""

    def objective(style):
        def f(p):
            def step(i, state):
                q, v, total = state
                v = v + 1e-3 * (p[3] * style.xp.cos(p[4] * 1e-3 * i) - p[0] * q - p[1] * q * q * q - p[2] * v)
                q = q + 1e-3 * v
                return q, v, total + q * q

            return style.fori_loop(0, steps, step, (p[5], p[6], 0 * p[0]))[2]

        return f

    return Loop(f"forced oscillator, {steps:,} steps", objective, np.array([1.0, 0.1, 0.3, 0.5, 1.2, 1.0, 0.0]))


def kalman(steps):
    """The likelihood of 2 measurements of 4 states, as a function of the dynamics and the noises' variances."""
    rng = np.random.default_rng(0)
    data, c = rng.standard_normal((steps, 2)), rng.standard_normal((2, 4))

    def objective(style):
        xp = style.xp

        def f(p):
            a, q, r = p[:16].reshape(4, 4), xp.diag(xp.exp(p[16:20])), xp.diag(xp.exp(p[20:]))

            def step(state, y):
                x, cov, total = state
                x, cov = a @ x, a @ cov @ a.T + q
                error, s = y - c @ x, c @ cov @ c.T + r
                gain = xp.linalg.solve(s, c @ cov).T
                total = total + error @ xp.linalg.solve(s, error) + xp.linalg.slogdet(s)[1]
                return (x + gain @ error, cov - gain @ s @ gain.T, total), None

            return style.scan(step, (xp.zeros(4), xp.eye(4), 0 * p[0]), xp.asarray(data))[0][2] / 2

        return f

    x = np.concatenate([(0.8 * np.eye(4) + 0.05 * rng.standard_normal((4, 4))).ravel(), np.full(6, -1.0)])
    return Loop(f"Kalman likelihood, 4 states, {steps:,} steps", objective, x)


def lstm(width, steps):
    """Two layers with diagonal weights, which predict the next entry of a sequence."""
    rng = np.random.default_rng(1)
    data = rng.standard_normal((steps, 2, width))

    def objective(style):
        xp = style.xp

        def sigmoid(z):
            return 1 / (1 + xp.exp(-z))

        def f(p):
            def step(state, pair):
                layers, signal = [], pair[0]
                for (h, c), (w, u, b) in zip(state[0], p, strict=True):
                    forget, enter, show, change = (w[k] * signal + u[k] * h + b[k] for k in range(4))
                    c = sigmoid(forget) * c + sigmoid(enter) * xp.tanh(change)
                    layers.append((signal := sigmoid(show) * xp.tanh(c), c))
                return (layers, state[1] + xp.sum((signal - pair[1]) ** 2)), None

            start = [(xp.zeros(width), xp.zeros(width)) for _ in range(2)], xp.zeros(())
            return style.scan(step, start, xp.asarray(data))[0][1]

        return f

    return Loop(f"diagonal LSTM, 2 × {width}, {steps:,} steps", objective, 0.5 * rng.standard_normal((2, 3, 4, width)))


def rk4(n, steps):
    """Lorenz's 1996 model on a ring, from its initial state."""

    def objective(style):
        xp, h = style.xp, 0.005

        def slope(x):
            return (xp.roll(x, -1) - xp.roll(x, 2)) * xp.roll(x, 1) - x + 8

        def step(i, x):
            a = slope(x)
            b = slope(x + h / 2 * a)
            c = slope(x + h / 2 * b)
            return x + h / 6 * (a + 2 * b + 2 * c + slope(x + h * c))

        return lambda x: xp.sum(style.fori_loop(0, steps, step, x) ** 2)

    return Loop(f"RK4, {n:,} states, {steps} steps", objective, np.random.default_rng(2).standard_normal(n))


def neighbours(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


def grid(n, seed):
    return np.random.default_rng(seed).uniform(0.5, 1, (n, n))


def jacobi(n, steps):
    def objective(style):
        def step(i, u):
            return style.write(u, INSIDE, 0.25 * neighbours(u))

        return lambda u: style.xp.sum(style.fori_loop(0, steps, step, u.copy()) ** 2)

    return Loop(f"Jacobi stencil, {n}², {steps} steps", objective, grid(n, 3))


def wave(n, steps):
    """A pulse in a medium, as a function of the speed of sound."""
    line = np.linspace(-1, 1, n)
    pulse = np.exp(-50 * (line[:, None] ** 2 + line**2))

    def objective(style):
        def f(speed):
            courant = (0.5 * speed[INSIDE]) ** 2

            def step(i, state):
                old, u = state
                new = 2 * u[INSIDE] - old[INSIDE] + courant * (neighbours(u) - 4 * u[INSIDE])
                return u, style.write(old, INSIDE, new)

            start = pulse + 0 * speed, pulse + 0 * speed
            return style.xp.sum(style.fori_loop(0, steps, step, start)[1] ** 2)

        return f

    return Loop(f"acoustic wave, {n}², {steps} steps", objective, grid(n, 4))


def cavity(n, steps, sweeps):
    """Flow under a moving lid by Chorin's projection, as a function of the lid's speed at each point."""
    h, dt, viscosity = 1 / n, 2 / n**2, 0.1

    def across(u):
        return (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h)

    def along(u):
        return (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)

    def objective(style):
        xp, write = style.xp, style.write

        def moved(w, u, v, pressure):
            change = viscosity * (neighbours(w) - 4 * w[INSIDE]) / h**2 - u[INSIDE] * across(w) - v[INSIDE] * along(w)
            return w[INSIDE] + dt * (change - pressure)

        def f(lid):
            def step(i, state):
                u, v, p = state
                source = (across(u) + along(v)) / dt - across(u) ** 2 - 2 * along(u) * across(v) - along(v) ** 2

                def sweep(k, p):
                    p = write(p, INSIDE, 0.25 * (neighbours(p) - h**2 * source))
                    p = write(p, np.s_[:, -1], p[:, -2])
                    p = write(p, np.s_[:, 0], p[:, 1])
                    return write(p, 0, p[1])

                p = style.fori_loop(0, sweeps, sweep, p)
                new_u, new_v = moved(u, u, v, across(p)), moved(v, u, v, along(p))
                return write(u, INSIDE, new_u), write(v, INSIDE, new_v), p

            u, v, p = (xp.zeros((n, n)) * lid for _ in range(3))
            u, v, p = style.fori_loop(0, steps, step, (write(u, -1, lid), v, p))
            return xp.sum(u * u + v * v)

        return f

    return Loop(f"cavity flow, {n}², {steps} steps of {sweeps} sweeps", objective, grid(n, 5)[0])


def gauss_seidel(n, sweeps):
    def objective(style):
        def row(i, u):
            def entry(j, u):
                return style.write(u, (i, j), 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]))

            return style.fori_loop(1, n - 1, entry, u)

        def sweep(k, u):
            return style.fori_loop(1, n - 1, row, u)

        return lambda u: style.xp.sum(style.fori_loop(0, sweeps, sweep, u.copy()) ** 2)

    return Loop(f"Gauss–Seidel, entry by entry, {n}², {sweeps} sweeps", objective, grid(n, 6))


def definite(n):
    a = np.random.default_rng(7).standard_normal((n, n))
    return a @ a.T / n + np.eye(n)


def lu(n):
    """The slices shrink, so owlad's loop is Python's in every style. JAX masks whole rows and columns instead."""

    def objective(style):
        xp = style.xp

        def in_place(k, a):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
            return a

        def masked(k, a):
            later = xp.arange(n) > k
            column = xp.where(later, a[:, k] / a[k, k], 0)
            a = a - xp.outer(column, xp.where(later, a[k], 0))
            return style.write(a, np.s_[:, k], xp.where(later, column, a[:, k]))

        loop, step = (python_loop, in_place) if style.shrinks else (style.fori_loop, masked)
        return lambda a: xp.sum(loop(0, n - 1, step, a.copy()) ** 2)

    return Loop(f"in-place LU by rank-1 updates, {n}", objective, definite(n))


def cholesky(n):
    """The lower triangle is overwritten. JAX has no reverse mode for loops of varying length, so it masks."""

    def objective(style):
        xp, loop = style.xp, style.fori_loop

        def rest(a, i, j):
            if style.fori_loop is python_loop:
                return a[i, j] - a[i, :j] @ a[j, :j]
            if style.shrinks:
                return loop(0, j, lambda k, total: total - a[i, k] * a[j, k], a[i, j])
            return a[i, j] - xp.where(xp.arange(n) < j, a[i], 0) @ a[j]

        def column(j, a):
            def entry(i, a):
                below = rest(a, i, j) / a[j, j]
                return style.write(a, (i, j), below if style.shrinks else xp.where(i > j, below, a[i, j]))

            a = style.write(a, (j, j), xp.sqrt(rest(a, j, j)))
            return loop(j + 1 if style.shrinks else 0, n, entry, a)

        return lambda a: xp.sum(np.tri(n) * loop(0, n, column, a.copy()) ** 4)

    return Loop(f"in-place Cholesky, entry by entry, {n}", objective, definite(n))
