"""`Lifted` finds the traced values in a function, and makes the function again around others."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest

import owlad
from owlad.errors import TracingError
from owlad.tracing.constants import loans
from owlad.tracing.constants.checksums import checksum
from owlad.transforms.capture.lift import Lifted

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    k: object

    def times(self, y):
        return self.k * y


class Scaled(functools.partial):
    """A subclass with a constructor and attributes of its own."""

    def __new__(cls, *, inner, outer):
        self = super().__new__(cls, lambda k, y: k * y, inner)
        self.outer = outer
        return self

    def __call__(self, y):
        return self.outer * super().__call__(y)


def recursive(k):
    def power(y, n=1):
        return y if n == 0 else k * power(y, n - 1)

    return power


def global_of(k):
    scope = {"k": k}
    exec("def inner(y): return k * y\ndef outer(y): return [inner(z) for z in [y]][0]", scope)
    return scope["outer"]


def through(container, get):
    return lambda y: get(container) * y


HIDING_PLACES = {
    "closure": lambda k: lambda y: k * y,
    "default": lambda k: lambda y, k=k: k * y,
    "keyword default": lambda k: lambda y, *, k=k: k * y,
    "global": global_of,
    "recursive": recursive,
    "method": lambda k: Frozen(k).times,
    "partial": lambda k: functools.partial(lambda y, k: k * y, k=k),
    "subclass of partial": lambda k: Scaled(inner=k, outer=1.0),
    "attribute of a partial": lambda k: Scaled(inner=1.0, outer=k),
    "containers": lambda k: through({"a": [1, Pair(0, collections.deque([k]))]}, lambda c: c["a"][1].second[0]),
    "defaultdict": lambda k: through(collections.defaultdict(list, k=k), lambda c: c["k"]),
    "namespace": lambda k: through(types.SimpleNamespace(k=k), lambda c: c.k),
    "object array": lambda k: through(np.array([k]), lambda c: c[0]),
    "jit": lambda k: owlad.jit(lambda y: k * y, backend="numpy"),
    "grad": lambda k: owlad.grad(lambda y: k * y * y / 2),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_finds_and_replaces(place):
    found = []

    def f(k):
        function = HIDING_PLACES[place](k)
        found.append(Lifted("test", function))
        return function(2.0)

    assert owlad.grad(f)(3.0) == 2.0
    (lifted,) = found
    (value,) = lifted.values
    assert [lifted.with_values([np.full(value.shape, k)[()]])(2.0) for k in (5.0, 7.0)] == [10.0, 14.0]


def test_what_has_not_changed_is_shared():
    data, options = np.ones(3), {"n": [1, 2]}

    def f():
        return data, options

    lifted = Lifted("test", f)
    lifted.settle()
    assert lifted.with_values([]) is f


def test_freezes_all_but_the_functions_own_state():
    k, data, state, calls, count = 1.0, np.ones(2), types.SimpleNamespace(gain=2.0, calls=0), [], 0

    def f():
        nonlocal count
        count += 1
        state.calls += 1
        calls.append(None)
        return k * data.sum() * state.gain

    lifted = Lifted("test", f)
    assert lifted.with_values([])() == 4.0
    lifted.settle()
    k, data[0] = 10.0, 10.0
    assert lifted.with_values([])() == 4.0
    assert count == state.calls == len(calls) == 2
    state.gain = 10.0
    assert lifted.with_values([])() == 4.0
    assert (state.gain, data[0]) == (10.0, 10.0)


def test_a_large_array_that_changes_is_loud():
    data = np.ones(200_000)
    lifted = Lifted("test", lambda: data.sum())
    lifted.settle()
    data += 1
    with pytest.raises(TracingError, match="changed"):
        lifted.with_values([])


def test_a_solver_reads_a_large_capture_only_for_a_derivative(monkeypatch):
    data, passes = np.ones(200_000), []
    monkeypatch.setattr(loans, "checksum", lambda x: passes.append(1) or checksum(x))

    def solve(k):
        return owlad.solvers.root(lambda u: u - k * data[0], 0.0)

    assert solve(2.0) == pytest.approx(2) and not passes
    assert owlad.grad(solve)(2.0) == pytest.approx(1) and len(passes) == 2


def test_cycles_and_stale_values_do_no_harm():
    node = types.SimpleNamespace()
    node.me, node.cached = node, functools.cache(lambda: 2.0)
    owlad.vmap(lambda x: setattr(node, "stale", x) or x)(np.ones(2))
    lifted = Lifted("test", lambda: node.me.me.cached())
    assert lifted.values == []
    assert lifted.with_values([])() == 2.0
