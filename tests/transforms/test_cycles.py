"""No transform leaves a reference cycle that holds arrays, which only the garbage collector could free."""

import contextlib
import dataclasses
import gc
import math
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

import owlad
import owlad.numpy as onp
from owlad import solvers

N = 20_000


@dataclasses.dataclass
class Parameters:
    w: np.ndarray


def loss(w):
    return np.sum(np.sin(w) * w)


def scaled(w):
    return lambda s: loss(s[0] * w) * s[-1]


def writes(w):
    y = onp.zeros(N)
    y[1:] = w[:-1]
    view = y[::2]
    view *= w[::2]
    y.flat[3] = w[0]
    return loss(y) + np.asarray(y[:3]).sum()


def falls_back(w):
    try:
        return math.exp(w[0]) * loss(w)
    except TypeError:
        return np.exp(w[0]) * loss(w)


def fails(f, w):
    with contextlib.suppress(owlad.OwladError, ZeroDivisionError):
        owlad.grad(f)(w)


def by_hand(w):
    x = owlad.make_reverse(w, owlad.tag())
    owlad.reverse_prop(1.0, loss(x))
    return owlad.adjval(x), owlad.tangent(loss(owlad.make_forward(w, w, owlad.tag())))


def watched(context, w):
    with context():
        return owlad.grad(loss)(w)


PAIR = np.array([1.0, 2.0])
PROGRAMS = {
    "a dict": lambda w: owlad.grad(lambda p: loss(p["w"][0]))({"w": [w]}),
    "a dataclass": lambda w: owlad.value_and_grad(lambda p: (loss(p.w), p), has_aux=True)(Parameters(w)),
    "jvp": lambda w: owlad.jvp(loss, (w,), (w,)),
    "vjp": lambda w: owlad.vjp(np.sin, w)[1](w),
    "an unused pullback": lambda w: owlad.vjp(np.sin, w),
    "hvp": lambda w: owlad.hvp(loss)(w, w),
    "jacobian": lambda w: [owlad.jacobian(scaled(w), mode=mode)(PAIR) for mode in ("forward", "reverse")],
    "hessian": lambda w: owlad.hessian(scaled(w))(PAIR),
    "laplacian": lambda w: owlad.laplacian(scaled(w))(PAIR),
    "taylor": lambda w: owlad.taylor(lambda w: np.tanh(np.exp(w)) ** 2.5, w, 3, w),
    "derivatives": lambda w: owlad.derivatives(scaled(w), PAIR, 3),
    "vmap": lambda w: owlad.vmap(owlad.grad(lambda p: loss(p["w"])))({"w": w.reshape(2, -1)}),
    "checkpoint": lambda w: owlad.grad(lambda w: owlad.checkpoint(lambda y: loss(y * w))(w))(w),
    "jit": lambda w: owlad.jit(owlad.grad(lambda p: loss(p["w"] * w)), "numpy")({"w": w}),
    "trace": lambda w: owlad.trace(owlad.grad(loss), w),
    "check_grads": lambda w: owlad.check_grads(scaled(w), (PAIR,), order=1),
    "writes and views": lambda w: owlad.grad(writes)(w),
    "a norm at second order": lambda w: owlad.hvp(lambda w: np.linalg.norm(w) ** 2 + loss(abs(w)))(w, w),
    "a kink": lambda w: owlad.hvp(lambda w: loss(np.maximum(w, w[0])))(w, w),
    "masks": lambda w: owlad.grad(lambda w: np.where(w > 1, np.sqrt(w), 0).max())(w),
    "a table": lambda w: owlad.grad(lambda w: (pd.Series(np.ones(N)) * w).sum())(w),
    "a solve": lambda w: owlad.grad(lambda w: np.linalg.solve(np.diag(w[:100]), w.reshape(100, -1)).sum())(w),
    "LSODA's work arrays": lambda w: solvers.odeint(lambda y, t: -y, w[:200], PAIR, method="LSODA"),
    "a caught refusal": lambda w: owlad.grad(falls_back)(w),
    "a refusal": lambda w: fails(lambda w: math.sin(loss(w)), w),
    "the user's error": lambda w: fails(lambda w: loss(w) + 1 / 0, w),
    "the manual interface": by_hand,
    "debug_nans": lambda w: watched(owlad.debug_nans, w),
    "debug_kinks": lambda w: watched(owlad.debug_kinks, w),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_arrays_are_freed_without_the_collector(program):
    with warnings.catch_warnings(action="ignore", category=owlad.DerivativeWarning):
        program(np.linspace(1, 2, N))
        gc.disable()
        tracemalloc.start()
        try:
            program(np.linspace(1, 2, N))
            arrays = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
            )
        finally:
            tracemalloc.stop()
            gc.enable()
    assert sum(trace.size for trace in arrays.traces) < 8 * N / 4
