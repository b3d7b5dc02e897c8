"""Ten times the work should cost about ten times the time and the memory."""

from functools import partial

import numpy as np

import owlad
from benchmarks import workloads
from benchmarks.harness import Peer, Row


def reads(x):
    return sum(x[i] * x[i - 1] for i in range(len(x)))


def writes(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = 0.5 * y[i - 1] + np.sin(x[i])
    return np.sum(y**2)


def gradient(make, n):
    workload = make(n)
    return partial(owlad.grad(workload.objective(np, np.asarray)), workload.x)


def loop(f, second_order, n):
    x = np.linspace(0, 1, n)
    return partial(owlad.hvp(f), x, x) if second_order else partial(owlad.grad(f), x)


def rows(tiny):
    cases = {
        "pendulum steps": (partial(gradient, workloads.pendulum), 1000),
        "element reads": (partial(loop, reads, False), 1000),
        "element reads, hvp": (partial(loop, reads, True), 1000),
        "element writes": (partial(loop, writes, False), 1000),
        "element writes, hvp": (partial(loop, writes, True), 1000),
        "rows of data": (partial(gradient, lambda n: workloads.logistic(n, 100)), 50_000),
    }
    for name, (make, n) in cases.items():
        n = 3 if tiny else n
        tenth = Peer(f"{n:,}", partial(make, n), 12, memory_bar=12, agrees=False)
        yield Row("growth", f"{10 * n:,} {name}", partial(make, 10 * n), [tenth], rounds=5)
