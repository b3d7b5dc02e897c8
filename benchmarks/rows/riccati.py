"""tr X of a Riccati equation with its whole gradient, against other solvers' time for X alone."""

from functools import partial

import numpy as np
import scipy.linalg

import owlad
from benchmarks.harness import Peer, Row

SCIPY_BARS = {4: 1.0, 20: 0.7, 100: 0.25, 300: 0.25}
SLYCOT_BARS = {100: 1.0, 300: 1.0}


def plant(n):
    """An unstable plant, in continuous and in discrete time, with an input for every four states."""
    rng, m = np.random.default_rng(n), max(n // 4, 2)
    c, d = rng.standard_normal((n, n)), rng.standard_normal((m, m))
    a, b = 1.1 * rng.standard_normal((n, n)) / n**0.5, rng.standard_normal((n, m))
    return a, b, c @ c.T / n + np.eye(n), d @ d.T / m + np.eye(m)


def ours(name, data):
    solve = getattr(owlad.linalg, name)
    return partial(owlad.value_and_grad(lambda *data: np.trace(solve(*data)), argnums=(0, 1, 2, 3)), *data)


def with_scipy(name, data):
    solve = scipy.linalg.solve_continuous_are if name == "care" else scipy.linalg.solve_discrete_are
    return lambda: np.trace(solve(*data))


def with_slycot(name, data):
    import slycot

    a, b, q, r = data

    def run():
        g = b @ np.linalg.solve(r, b.T)
        return np.trace(slycot.sb02md(len(a), a.copy(), g, q.copy(), "C" if name == "care" else "D", hinv="I")[0])

    return run


def rows(tiny):
    for name in ("care", "dare"):
        for n in (4, 20) if tiny else SCIPY_BARS:
            data = plant(n)
            peers = [Peer("SciPy, value alone", partial(with_scipy, name, data), SCIPY_BARS[n])]
            if tiny or n in SLYCOT_BARS:
                peers.append(Peer("slycot, value alone", partial(with_slycot, name, data), SLYCOT_BARS.get(n)))
            workload = f"tr {name} with its gradient, n = {n}"
            yield Row("Riccati", workload, partial(ours, name, data), peers, rtol=1e-6, rounds=3 if n > 100 else 7)
