"""Hold a traced form to SciPy's own function."""

import numpy as np

import owlad
from owlad.transforms.trees import flatten


def assert_agree(got, expected, rtol=1e-10):
    got, expected = flatten(got)[0], flatten(expected)[0]
    assert len(got) == len(expected)
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=rtol, atol=1e-300, strict=True)


def check(f, ours, theirs, *args, order=2):
    """``f(module, *args)`` has SciPy's value, derivatives that pass `check_grads`, and compiles."""
    args = tuple(np.asarray(x, float)[()] for x in args)

    def traced(*args):
        return f(ours, *args)

    assert_agree(owlad.vjp(traced, *args)[0], f(theirs, *args))
    compiled = owlad.jit(traced, "numpy")
    compiled(*args)
    assert_agree(compiled(*args), f(theirs, *args))
    if order:
        owlad.check_grads(traced, args, order)
