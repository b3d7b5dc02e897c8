"""`math`, `cmath`, the conversions and SciPy under `traceable`."""

import cmath
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.stats
from scipy.integrate import solve_ivp, trapezoid

import owlad
from owlad import grad, traceable
from owlad.errors import UnsupportedError
from tests.rewriting.support import check

ARGUMENTS = {
    **dict.fromkeys(["atan2", "copysign", "fmod", "pow", "remainder", "hypot", "rect"], lambda x: (x * x + 1, -x)),
    **dict.fromkeys(["fsum", "prod"], lambda x: ([x, 2, x * x],)),
    **dict.fromkeys(["dist", "sumprod"], lambda x: ([x, 2], (3, x * x))),
    "acosh": lambda x: (1 + x,),
    "fma": lambda x: (x, x, x),
    "isclose": lambda x: (x, 0.1),
    "ldexp": lambda x: (x, 3),
    "nextafter": lambda x: (x, 2),
}
OF_INTEGERS = {"comb", "factorial", "gcd", "isqrt", "lcm", "perm"}
FUNCTIONS = [f for module in (math, cmath) for name, f in vars(module).items() if callable(f) and name[0] != "_"]


@pytest.mark.parametrize("f", [f for f in FUNCTIONS if f.__name__ not in OF_INTEGERS], ids=repr)
def test_every_function_of_math_and_cmath(f):
    def real(x):
        is_complex = f.__module__ == "cmath" and f is not cmath.rect
        result = f(*ARGUMENTS.get(f.__name__, lambda x: (x,))(complex(x, x / 2) if is_complex else x))
        return x + sum(part.real + 2 * part.imag for part in np.atleast_1d(result) * 1.0)

    check(real)


def test_optional_and_many_arguments():
    check(lambda x: math.log(3, x) + math.log(x, 2) + math.hypot(x) + math.hypot(1, x, 3) + cmath.log(x, 3).real)
    check(lambda x: abs(complex(x) + complex(imag=x) + complex(1j * x, 1j)) + np.complex128(x).real)


def test_fsum_keeps_its_accuracy():
    assert owlad.value_and_grad(traceable(lambda x: math.fsum([x, 1e100, x, -1e100])))(1.0) == (2.0, 2.0)


@pytest.mark.parametrize(
    ("f", "x", "error"),
    [
        (math.sqrt, -1.0, ValueError),
        (math.log, 0.0, ValueError),
        (math.exp, 1e4, OverflowError),
        (lambda x: math.pow(x, 0.5), -1.0, ValueError),
        (lambda x: math.sin(x * np.ones(2)), 1.0, TypeError),
        (lambda x: float(x * np.ones(2)), 1.0, TypeError),
    ],
)
def test_what_raises_on_plain_numbers_raises_on_traced_ones(f, x, error):
    for g in (f, traceable(f), grad(traceable(f)), owlad.jit(traceable(f), backend="numpy")):
        with pytest.raises(error):
            g(x)


def test_float_and_math_compute_in_double_precision():
    x = np.float32(0.1)
    y, slope = owlad.value_and_grad(traceable(lambda x: math.exp(x) + float(x)))(x)
    assert y == math.exp(x) + float(x) and slope.dtype == np.float32
    assert owlad.jvp(traceable(lambda x: np.float32(x)), (0.1,), (1.0,))[0].dtype == np.float32


def test_scipy_is_reached_through_its_own_names():
    def f(x):
        a = np.array([[2, x], [math.sin(x), 3]])
        return scipy.linalg.solve(a, np.ones(2))[0] + trapezoid([x, x * x]) + scipy.sparse.issparse(a)

    check(f)


def test_the_private_methods_of_the_normal_distribution():
    norm = scipy.stats.norm
    check(lambda x: norm._pdf(x) + norm._logpdf(x) + norm._cdf(x) + 2 * norm._sf(x) + norm._logcdf(x) + norm._ppf(x))


def test_scipy_and_compiled_code_get_real_arrays_when_nothing_is_traced():
    from sklearn.metrics.pairwise import chi2_kernel

    def f(x):
        return x * scipy.optimize.nnls(np.eye(2), np.ones(2))[0].sum() * chi2_kernel(np.ones((2, 2))).sum()

    assert grad(traceable(f))(1.0) == 8
    with pytest.raises(UnsupportedError, match="_chi2_kernel_fast is compiled code"):
        grad(traceable(lambda x: chi2_kernel(x * np.ones((2, 2))).sum()))(1.0)


def test_scipy_that_is_not_covered_is_refused_by_name():
    with pytest.raises(UnsupportedError, match=r"scipy\.optimize\.linprog"):
        grad(traceable(lambda x: scipy.optimize.linprog(x * np.ones(2)).fun))(1.0)
    with pytest.raises(UnsupportedError, match=r"scipy\.optimize\.fmin_powell"):
        grad(traceable(lambda x: scipy.optimize.fmin_powell(lambda y: math.cosh(y[0] - x), [0.0])[0]))(1.0)


def test_compiled_code_takes_the_except_branch_too():
    def f(x):
        try:
            return math.log(x)
        except ValueError:
            return 3 * x

    compiled = owlad.jit(grad(traceable(f)), backend="numpy")
    assert [compiled(x) for x in (2.0, -1.0, 4.0, -2.0)] == [0.5, 3, 0.25, 3]


def unless_it_raises(f):
    def guarded(x):
        try:
            return f(x)
        except (ZeroDivisionError, OverflowError):
            return x * x

    return guarded


@pytest.mark.parametrize(
    "f",
    [
        *map(unless_it_raises, [lambda x: 1 / (x - x), lambda x: x % 0, lambda x: (1e3 * x) ** 200]),
        lambda x: ((-x) ** 0.5).imag,
    ],
)
def test_a_traced_scalar_divides_and_takes_powers_as_a_python_float_does(f):
    check(f)
    np.testing.assert_allclose(owlad.jit(grad(traceable(f)), backend="numpy")(0.7), grad(traceable(f))(0.7))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_it_is_an_error_if_the_scalar_was_numpys_and_that_matters():
    assert grad(traceable(lambda x: np.where(x > 1, 1 / (x - x), x)))(np.float64(0.7)) == 1
    with pytest.raises(owlad.OwladError, match=r"another result .* division by 0"):
        grad(traceable(unless_it_raises(lambda x: np.arctan(1 / (x - x)))))(np.float64(0.7))


def steps(x):
    is_large = x > 0.5
    return x * ((x > 0) - (x < 0)) * ((x > 0.1) + (x > 0.2)) * (5, 7)[is_large] * (2 if is_large is True else 3)


def test_comparisons_count_as_pythons_do_when_compiled_or_batched():
    points = [0.7, 0.3, 0.15, -1.0]
    compiled = owlad.jit(traceable(steps), backend="numpy")
    np.testing.assert_allclose([compiled(x) for x in points], [steps(x) for x in points])
    sign = traceable(lambda x: (x > 0) - (x < 0))
    assert owlad.vmap(sign)(np.array([2.0, 0.0, -3.0])).tolist() == [1, 0, -1]


def test_it_is_an_error_if_a_sum_of_comparisons_was_numpys_or():
    with pytest.raises(owlad.OwladError, match=r"another result .* sum of two comparisons"):
        grad(traceable(lambda x: x * ((x > 0) + (x > -1))))(np.float64(0.7))


def test_a_random_generator_is_named_as_the_cause():
    with pytest.raises(owlad.OwladError, match="A random generator cannot take traced parameters"):
        grad(traceable(lambda x: np.random.default_rng(0).normal(x)))(0.5)


def _hits_ground(t, y):
    return y[0]


_hits_ground.terminal = True


def test_a_function_that_is_passed_to_scipy_keeps_its_attributes():
    def landing(events):
        return solve_ivp(lambda t, y: [-1.0], (0, 5), [2.0], events=events).t[-1]

    for events in (_hits_ground, [_hits_ground]):
        assert owlad.traceable(landing)(events) == pytest.approx(2.0)
