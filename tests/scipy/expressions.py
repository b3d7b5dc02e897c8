"""Check an expression that uses a module of SciPy's, in every variable that it names."""

import importlib

import numpy as np
import pytest
import scipy

import owlad
from owlad.transforms.trees import flatten
from tests.scipy.agreement import traced_value


def since(version, *cases):
    """Cases that older versions of SciPy do not have."""
    old = np.lib.NumpyVersion(scipy.__version__) < f"{version}.0"
    return [pytest.param(case, marks=pytest.mark.skipif(old, reason=f"new in SciPy {version}")) for case in cases]


class Expression:
    """`text`, as a function of the `variables` in it: `ours` with owlad's module, and `theirs` with SciPy's."""

    def __init__(self, text, module, variables, **helpers):
        used = set(_names(compile(text, "<case>", "eval")))
        self.names = [name for name in variables if name in used]
        self.args = tuple(variables[name] for name in self.names)

        def function(module):
            module = importlib.import_module(module)
            names = {name: getattr(module, name) for name in used if name in dir(module)}
            return eval(f"lambda {', '.join(self.names)}: ({text})", names | helpers | {"np": np})

        self.ours, self.theirs = function(f"owlad.{module}"), function(module)

    def check(self, order=1, tolerance=1e-10):
        """The value with all the variables traced, and with each alone; and the derivatives up to `order`."""
        expected = self.theirs(*self.args)
        assert_same(traced_value(self.ours, *self.args), expected, tolerance)
        for i, x in enumerate(self.args):
            alone = traced_value(lambda x, i=i: self.ours(*self.args[:i], x, *self.args[i + 1 :]), x)
            assert_same(alone, expected, tolerance)
        if order:
            owlad.check_grads(self.ours, self.args, order)

    def check_elsewhere(self, others, tolerance=1e-10):
        """A batch, and a graph that is recorded only once, agree with SciPy at `others`."""
        others = tuple(others[name] for name in self.names)
        expected = self.theirs(*others)
        batch = owlad.vmap(self.ours)(*map(np.stack, zip(self.args, others, strict=True)))
        assert_same([y[1] for y in flatten(batch)[0]], expected, tolerance)

        def with_gradient(*args):
            y, pull = owlad.vjp(self.ours, *args)
            return y, pull(y)

        graph = owlad.trace(with_gradient, *self.args)
        assert_same(graph(*others), (expected, with_gradient(*others)[1]), tolerance)


def _names(code):
    yield from code.co_names
    for inner in code.co_consts:
        if hasattr(inner, "co_names"):
            yield from _names(inner)


def assert_same(got, expected, tolerance=1e-10):
    for a, b in zip(flatten(got)[0], flatten(expected)[0], strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
