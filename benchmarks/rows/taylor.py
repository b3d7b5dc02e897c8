"""Taylor series: against JAX's `jet`, and the growth of their cost with the order."""

import math
from functools import partial

import numpy as np

import owlad
from benchmarks.harness import Peer, Row
from benchmarks.workloads import jax_x64


def with_jet(order, compiled):
    jax = jax_x64()
    from jax.experimental.jet import jet

    def series(x):
        value, terms = jet(lambda x: jax.numpy.exp(x * jax.numpy.sin(x)), (x,), ([1.0] + [0.0] * (order - 1),))
        return jax.numpy.stack([value, *terms])

    series = jax.jit(series) if compiled else series
    factorials = np.array([float(math.factorial(k)) for k in range(order + 1)])
    return lambda: np.asarray(series(0.7)) / factorials


def ours(order, compiled):
    series = partial(owlad.taylor, lambda x: np.exp(x * np.sin(x)), order=order)
    return partial(owlad.jit(series) if compiled else series, 0.7)


def through_care(order, n):
    rng = np.random.default_rng(0)
    a, da, b = rng.standard_normal((n, n)), 0.1 * rng.standard_normal((n, n)), rng.standard_normal((n, 3))
    return partial(owlad.taylor, lambda t: np.trace(owlad.linalg.care(a + t * da, b, np.eye(n), np.eye(3))), 0.0, order)


def rows(tiny):
    order = 3 if tiny else 20
    for compiled in (False, True):
        name = f"order {order} of exp(x sin x), {'compiled' if compiled else 'eager'}"
        peer = Peer("jax.experimental.jet", partial(with_jet, order, compiled), 1.0)
        yield Row("Taylor", name, partial(ours, order, compiled), [peer])
    order, n = (4, 3) if tiny else (32, 10)
    half = Peer(f"order {order // 2}", partial(through_care, order // 2, n), 8, agrees=False)
    yield Row("Taylor growth", f"order {order} through care, n = {n}", partial(through_care, order, n), [half])
