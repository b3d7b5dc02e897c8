"""Loops over entries and rows do linear work, counted in Python calls and in entries made."""

import sys

import numpy as np
import pytest

import owlad
from owlad.arrays import write_log
from owlad.core.spec import BUILTIN


def reads(x):
    return sum(x[i] * x[i - 1] for i in range(len(x)))


def recurrence(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] += np.sin(y[i - 1] + x[i])
    return np.sum(y)


def through_views(x):
    y = np.zeros_like(x, shape=(2, len(x)))
    for i in range(1, len(x)):
        y[0][i] = np.sin(y.T[i - 1, 1] + x[i])
        y.reshape(-1)[len(x) + i] = y.flat[i] * x[i]
    return np.sum(y)


def windows(x):
    y = np.zeros_like(x)
    for i in range(3, len(x)):
        y[i] = np.sin(np.sum(y[i - 3 : i]) + x[i])
    return np.sum(y)


def history(x):
    u = np.ones_like(x, shape=(len(x), 6))
    for n in range(len(x) - 1):
        u[n + 1, 1:-1] = u[n, 1:-1] + 0.1 * x[n] * (u[n, 2:] - u[n][:-2])
    return np.sum(u**2)


def histogram(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        np.add.at(y, [i, i // 2], x[i])
    return np.sum(y**2)


def shrinking(x):
    rest = y = x.copy()
    while len(rest) > 1:
        rest[1] += np.sin(rest[0])
        rest = rest[1:]
    return np.sum(y)


@pytest.fixture
def work(monkeypatch):
    """A function that runs another, and gives its Python calls and the entries that its ops made."""
    monkeypatch.setattr(write_log, "ENTRIES_PER_OP", 2)
    counts = np.zeros(2, int)

    def counted(ff):
        def run(*args, **kw):
            out = ff(*args, **kw)
            counts[1] += out.size if type(out) is np.ndarray and out.base is None else 1
            return out

        return run

    for label in ("put", "scatter", "getitem", "where", "add", "copy", "reshape"):
        monkeypatch.setattr(BUILTIN[label], "ff", counted(BUILTIN[label].ff))

    def measure(f, *args):
        calls = [0]
        counts[1] = 0
        sys.setprofile(lambda frame, event, arg: calls.__setitem__(0, calls[0] + 1))
        try:
            f(*args)
        finally:
            sys.setprofile(None)
        return np.array([calls[0], counts[1]])

    return measure


@pytest.mark.parametrize("f", [reads, recurrence, through_views, windows, history, histogram, shrinking])
@pytest.mark.parametrize("order", [1, 2])
def test_three_times_the_steps(work, f, order):
    derivative = owlad.hvp(f) if order == 2 else owlad.grad(f)
    small, large = (work(derivative, *[np.linspace(0, 1, n)] * order) for n in (40, 120))
    assert np.all(large <= 3.4 * small), large / small


def test_a_chain_of_views_can_be_long():
    def f(x):
        view = x
        for _ in range(1500):
            view = view.T[::-1]
        x[0, 1] *= x[1, 1]
        view[1] += view[0]
        return np.sum(x * x)

    owlad.check_grads(f, (np.array([[1.0, 2.0], [3.0, 4.0]]),), order=1)
