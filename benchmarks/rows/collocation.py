"""The sparse Jacobian and Lagrangian Hessian of a cart-pole by trapezoidal collocation; and how finding them scales."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

import owlad
from benchmarks.harness import Peer, Row, Seconds
from owlad.patterns import drivers

STEP = 0.01

SET_UP = """
import time
from benchmarks.rows.collocation import compiled, point
start, both, args = time.perf_counter(), compiled(), point({n})
both(*args)
both(*args)
print(time.perf_counter() - start)
"""


def rates(maths, angle, speed, spin, force):
    sin, cos = maths.sin(angle), maths.cos(angle)
    push = (force + 0.3 * sin * (0.5 * spin**2 + 9.81 * cos)) / (1 + 0.3 * sin**2)
    return [speed, spin, push, -(push * cos + 9.81 * sin) / 0.5]


def defects(z):
    knots = z.reshape(-1, 5)
    slopes = np.stack(rates(np, *knots.T[1:]), axis=1)
    return np.ravel(knots[1:, :4] - knots[:-1, :4] - STEP / 2 * (slopes[1:] + slopes[:-1]))


def lagrangian(z, multipliers):
    return STEP * np.sum(z[4::5] ** 2) + multipliers @ defects(z)


def point(n):
    rng = np.random.default_rng(0)
    return rng.standard_normal(n), rng.standard_normal(n // 5 * 4 - 4)


def compiled():
    jacobian, hessian = owlad.sparse_jacobian(defects), owlad.sparse_hessian(lagrangian)
    return owlad.jit(lambda z, multipliers: (jacobian(z), hessian(z, multipliers)))


def in_casadi(n):
    """The function on CasADi's scalar graphs, run on buffers so that no time goes on converting its results."""
    import casadi

    z, multipliers = casadi.SX.sym("z", n), casadi.SX.sym("multipliers", n // 5 * 4 - 4)
    knots = casadi.reshape(z, 5, -1)
    slopes = casadi.vertcat(*rates(casadi, *[knots[i, :] for i in range(1, 5)]))
    gaps = casadi.vec(knots[:4, 1:] - knots[:4, :-1] - STEP / 2 * (slopes[:, 1:] + slopes[:, :-1]))
    total = STEP * casadi.sumsqr(knots[4, :]) + casadi.dot(multipliers, gaps)
    function = casadi.Function("both", [z, multipliers], [casadi.jacobian(gaps, z), casadi.hessian(total, z)[0]])
    (buffer, evaluate), args = function.buffer(), point(n)
    matrices = [scipy.sparse.csc_array(casadi.DM.ones(function.sparsity_out(i)).sparse()) for i in range(2)]
    for i, (x, matrix) in enumerate(zip(args, matrices, strict=True)):
        buffer.set_arg(i, memoryview(x))
        buffer.set_res(i, memoryview(matrix.data))
    return lambda alive=(function, buffer, args): evaluate() or matrices


def checked_casadi(n):
    run = in_casadi(n)
    for ours, theirs in zip(compiled()(*point(n)), run(), strict=True):
        assert abs(ours - theirs).max() < 1e-12 * abs(theirs).max()
    return run


def set_up(n):
    """The first two calls, in a new process with an empty cache. Imports are not timed."""

    def run():
        with tempfile.TemporaryDirectory() as cache:
            command, env = [sys.executable, "-c", SET_UP.format(n=n)], os.environ | {"OWLAD_CACHE_DIR": cache}
            return Seconds(subprocess.check_output(command, cwd=Path(__file__).parents[2], env=env))

    return run


def detection(f, is_hessian, n):
    z, multipliers = point(n)
    g = partial(owlad.grad(f), multipliers=multipliers) if is_hessian else f
    colour = drivers.colouring.symmetric if is_hessian else drivers.colouring.general

    def run():
        drivers._PLANS.clear()
        return colour(owlad.sparsity(g, z)).columns

    return run


def rows(tiny):
    n = 20 if tiny else 8000
    peer = Peer("CasADi", partial(checked_casadi, n), 0.6, agrees=False)
    workload = f"Jacobian and Hessian of a collocation, {n:,} variables"
    yield Row("sparse", workload, lambda: partial(compiled(), *point(n)), [peer])
    limit = Peer("3 s", lambda: lambda: Seconds(3), 1.0, agrees=False)
    yield Row("sparse", f"{workload}: set-up", partial(set_up, n), [limit], rounds=3)
    for name, f in (("Jacobian", defects), ("Hessian", lagrangian)):
        make, n = partial(detection, f, name == "Hessian"), 20 if tiny else 10_000
        tenth = Peer(f"{n:,}", partial(make, n), 12, agrees=False)
        workload = f"pattern and colours of that {name}, {10 * n:,} variables"
        yield Row("sparse", workload, partial(make, 10 * n), [tenth], rounds=5)
