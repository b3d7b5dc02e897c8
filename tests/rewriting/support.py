import numpy as np

import owlad


def differences(f, x, h=1e-4):
    """The first and second derivatives of a function of one float, by five-point formulas."""
    a, b, c, d, e = (f(x + k * h) for k in (-2, -1, 0, 1, 2))
    return (a - 8 * b + 8 * d - e) / (12 * h), (-a + 16 * b - 30 * c + 16 * d - e) / (12 * h**2)


def check(f, x=0.7):
    """Hold `traceable(f)` to the plain function's value, and to its differences in each mode."""
    g = owlad.traceable(f)
    plain = f(x)
    assert g(x) == plain and type(g(x)) is type(plain)
    first, second = differences(f, x, 1e-3)
    np.testing.assert_allclose(owlad.value_and_grad(g)(x), [plain, first], rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(owlad.jvp(g, (x,), (1.0,)), [plain, first], rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(owlad.grad(owlad.grad(g))(x), second, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(owlad.traceable(owlad.grad(f))(x), first, rtol=1e-8, atol=1e-10)
