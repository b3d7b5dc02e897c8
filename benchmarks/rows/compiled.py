"""Compiled gradients, against jax.jit and CasADi, and the first call with an empty cache."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import owlad
from benchmarks import workloads
from benchmarks.harness import Peer, Row, Seconds
from benchmarks.rows import eager

TIME_LIMIT = 60

FIRST_CALL = """
import os, time
os.environ["OWLAD_CACHE_DIR"] = {cache!r}
import numpy as np
from benchmarks import workloads
{setup}
workload = workloads.pendulum({steps})
start = time.perf_counter()
np.asarray(library.jit(library.grad(workload.objective(xp, xp.asarray)))(workload.x))
print(time.perf_counter() - start)
"""


def ours(workload):
    return eager.ours(workload, lambda f: owlad.jit(owlad.grad(f)))


def with_jax(workload, objective=None):
    jax = workloads.jax_x64()
    gradient = jax.jit(jax.grad(objective(jax) if objective else workload.objective(jax.numpy, jax.numpy.asarray)))
    return lambda: np.asarray(gradient(workload.x))


def scanned_pendulum(steps, jax):
    def f(x):
        def step(state, _):
            return workloads.pendulum_step(jax.numpy, *state, x[2], x[3]), None

        (q, v), _ = jax.lax.scan(step, (x[0], x[1]), length=steps)
        return q * q + v * v

    return f


def with_casadi(workload):
    import casadi

    x = casadi.SX.sym("x", len(workload.x))
    gradient = casadi.Function("gradient", [x], [casadi.gradient(workload.objective(casadi, None)(x), x)])
    return lambda: gradient(workload.x).full()[:, 0]


def first_call(library, steps):
    """A function that times one first call, in a new process. Imports are not timed."""
    __import__(library)
    setup = {"owlad": "import owlad as library; xp = np", "jax": "library = workloads.jax_x64(); xp = library.numpy"}

    def run():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL.format(cache=cache, setup=setup[library], steps=steps)]
            try:
                return Seconds(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=TIME_LIMIT))
            except subprocess.TimeoutExpired:
                print(f"{library} was stopped after {TIME_LIMIT} s, so its time is a lower bound")
                return Seconds(TIME_LIMIT)

    return run


def rows(tiny):
    steps = 5 if tiny else 500
    mixture = workloads.mixture(*((9, 2, 3) if tiny else (1000, 20, 25)))
    bars = [1.0, 0.5, 1.0, 1.2, 1.2, 1.0]
    for (kind, workload), bar in zip([*eager.sized(tiny), ("large", mixture)], bars, strict=True):
        peers = [Peer("jax.jit", partial(with_jax, workload), bar)]
        if kind == "scalar":
            peers = [
                Peer("jax.jit with scan", partial(with_jax, workload, partial(scanned_pendulum, steps)), bar),
                Peer("CasADi", partial(with_casadi, workload), 1.0),
            ]
        yield Row("compiled", workload.name, partial(ours, workload), peers)
    inner = workloads.pendulum(5 if tiny else 300)
    inside = partial(eager.ours, inner, lambda f: owlad.grad(owlad.jit(f)))
    yield Row("compiled", f"grad(jit(f)), {inner.name}", inside, [Peer("grad(f)", partial(eager.ours, inner), 0.05)])
    peer = Peer("jax.jit", partial(first_call, "jax", steps), 1.0, agrees=False)
    yield Row(
        "first call", f"pendulum, {steps} steps in a Python loop", partial(first_call, "owlad", steps), [peer], rounds=1
    )
