"""SciPy's root finders with traced values, against closed forms and SciPy's own results."""

import contextlib
import math
import warnings

import numpy as np
import pytest
import scipy.optimize

import owlad
from owlad.errors import ConvergenceError, LinAlgError, TracingError, UnsupportedError
from owlad.scipy import optimize
from tests.solvers.modes import EVERY, close, compare

BRACKETING = ["brentq", "brenth", "ridder", "toms748", "bisect"]
MODES = ["forward", "reverse"]


def f(x, a, b):
    return b * x**3 - a


def slope(x, a, b):
    return 3 * b * x**2


def curvature(x, a, b):
    return 6 * b * x


def exact(p):
    return (p[0] / p[1]) ** (1 / 3)


def system(x, a, b):
    return [f(x[0], a, b), x[1] - x[0] ** 2]


def wrong_jacobian(x, a, b):
    return [[1.3 * slope(x[0], a, b), 0], [0, 1]]


FINDERS = {
    **{name: lambda o, p, name=name: getattr(o, name)(f, 0, 3 * p[0], args=tuple(p)) for name in BRACKETING},
    "loose bracket": lambda o, p: o.bisect(lambda x: f(x, *p), 0, 3, xtol=1e-3),
    "secant": lambda o, p: o.newton(f, p[0], args=list(p), x1=1.1 * p[0]),
    "newton": lambda o, p: o.newton(f, 1, slope, tuple(p)),
    "halley": lambda o, p: o.newton(f, 1, slope, tuple(p), fprime2=curvature),
    "wrong slope": lambda o, p: o.newton(lambda x: f(x, *p), 1, lambda x: 1.5 * slope(x, *p)),
    "entries": lambda o, p: o.newton(lambda x: f(x, p[0] * np.array([1, 8]), p[1]), np.ones(2), full_output=True).root[
        0
    ],
    "scalar by bracket": lambda o, p: o.root_scalar(f, tuple(p), bracket=[0, 3 * p[0]]).root,
    "scalar by start": lambda o, p: o.root_scalar(f, tuple(p), x0=1.0).root,
    "scalar in one call": lambda o, p: (
        o.root_scalar(lambda x: (f(x, *p), slope(x, *p), curvature(x, *p)), x0=1.0, fprime=True, fprime2=True).root
    ),
    "fsolve": lambda o, p: o.fsolve(system, [p[0], 1], tuple(p))[0],
    "fsolve of a number": lambda o, p: o.fsolve(lambda x, p: f(x, *p), 1, p, full_output=True)[0][0],
    "wrong jacobian": lambda o, p: o.fsolve(system, [1, 1], tuple(p), wrong_jacobian)[0],
    "root in one call": lambda o, p: o.root(lambda x: (system(x, *p), wrong_jacobian(x, *p)), [1, 1], jac=True).x[0],
    **{
        method: lambda o, p, method=method: o.root(f, np.full((1, 2), 1.4), tuple(p), method).x.flat[0]
        for method in ("lm", "krylov", "broyden1", "df-sane")
    },
    "fixed point": lambda o, p: o.fixed_point(lambda x: np.sqrt(p[0] / (p[1] * x)), 1.0),
    "iteration": lambda o, p: o.fixed_point(lambda x, p: np.sqrt(p[0] / p[1] / x), [1, 2], [p], method="iteration")[1],
}


@pytest.mark.parametrize("name", FINDERS)
def test_each_finder(name):
    for mode in ("reverse", "taylor", "vmap over reverse", "jit"):
        compare(mode, lambda p: FINDERS[name](optimize, p), exact, [2.0, 0.7], 1e-12)
    close(
        owlad.grad(owlad.traceable(lambda p: FINDERS[name](scipy.optimize, p)))(np.array([8.0, 4.0])),
        owlad.grad(exact)(np.array([8.0, 4.0])),
    )


@pytest.mark.parametrize("mode", EVERY)
@pytest.mark.parametrize("name", ["brentq", "entries", "fsolve"])
def test_every_mode(name, mode):
    compare(mode, lambda p: p[0] * FINDERS[name](optimize, p), lambda p: p[0] * exact(p), [2.0, 0.7], 1e-10)


def test_without_derivatives_the_value_is_scipys_own():
    ps, solve = np.array([[2.0, 0.7], [3.0, 0.5]]), FINDERS["loose bracket"]
    expected = [solve(scipy.optimize, p) for p in ps]
    compiled = owlad.jit(lambda p: solve(optimize, p))
    assert list(owlad.vmap(lambda p: solve(optimize, p))(ps)) == list(map(compiled, ps)) == expected


def test_the_root_is_the_one_that_scipy_finds():
    for name in BRACKETING:
        x = getattr(scipy.optimize, name)(lambda z: np.sin(z) - 0.3, -1, 20)
        got = owlad.value_and_grad(lambda p, name=name: getattr(optimize, name)(lambda z: np.sin(z) - p, -1, 20))(0.3)
        close(got, (x, 1 / np.cos(x)), 1e-11)


@pytest.mark.parametrize("wrap", [lambda g: g, owlad.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "solve",
    [
        lambda o, a: o.ridder(f, 0, 3, (a, 1), full_output=True)[1],
        lambda o, a: o.root_scalar(f, (a, 1), x0=1, x1=2),
        lambda o, a: o.root(system, [1, 1], (a, 1)),
        lambda o, a: o.root(system, [1, 1], (a, 1), "lm"),
        lambda o, a: o.root(f, [1.0], (a, 1), "anderson"),
        lambda o, a: o.fsolve(system, [1, 1], (a, 1), full_output=True)[1],
    ],
)
def test_results_are_scipys(solve, wrap):
    theirs = solve(scipy.optimize, 2.0)
    counts = [key for key, x in theirs.items() if isinstance(x, int) and not isinstance(x, bool)]

    def checked(a):
        ours = solve(optimize, a)
        assert type(ours) is type(theirs)
        assert list(ours) == list(theirs)
        assert all(ours[key] == x for key, x in theirs.items() if isinstance(x, str | bool))
        return a + np.sum(ours.get("fun", 0)), [ours[key] for key in counts]

    one, found = wrap(owlad.grad(checked, has_aux=True))(2.0)
    assert one == 1
    assert found == [theirs[key] for key in counts]


def test_what_has_no_derivative_is_refused():
    with pytest.raises(UnsupportedError, match="fjac"):
        owlad.grad(lambda a: np.sum(optimize.root(system, [1, 1], (a, 1)).fjac))(2.0)
    with pytest.raises(UnsupportedError, match="least_squares"):
        owlad.grad(lambda a: optimize.root(lambda x: [x[0] - a, x[0] - 1], [1], method="lm").x[0])(2.0)


def test_a_start_has_no_derivative():
    assert owlad.value_and_grad(lambda a: optimize.brentq(lambda x: math.exp(x) - 1, -a, a))(2.0) == (
        pytest.approx(0),
        0,
    )


def test_a_complex_root():
    got = owlad.jvp(lambda p: optimize.newton(lambda z: z * z + p, 1 + 1j, lambda z: 2 * z), (4.0,), (1.0,))
    close(got, (2j, 0.25j))


def no_root(x, p):
    return x * x + p


WITHOUT_DERIVATIVE = {
    "failed": (lambda p: optimize.root(no_root, [1.0], (p,)).x[0], "did not converge"),
    "its residual": (lambda p: optimize.root(no_root, [1.0], (p,)).fun[0], "did not converge"),
    "warned": (lambda p: optimize.fsolve(no_root, 1.0, (p,))[0], "did not converge"),
    "cut short": (lambda p: optimize.brentq(f, 0, 3, (2, p), maxiter=6, disp=False), "did not converge"),
    "only its start": (lambda p: optimize.newton(f, 9 * p, args=(1, 1), maxiter=2, disp=False), "did not converge"),
    "minimum": (lambda p: optimize.root(no_root, [1.0], (p,), "lm").x[0], "no root|did not converge"),
    "jump": (lambda p: optimize.brentq(lambda x: x - p + np.sign(x - p), -3, 4), "no root"),
    "tiny jump": (lambda p: optimize.bisect(lambda x: x - p + 1e-8 * np.where(x > p, 1, -1), -3, 4), "no root"),
    "step": (lambda p: optimize.ridder(lambda x: np.floor(x * p) - 2.5, 0, 100), "no root"),
    "staircase": (lambda p: optimize.brenth(lambda x: x + np.floor(x) - 1.5 * p, -1e5, 1e5), "no root"),
    "pole": (lambda p: optimize.brentq(lambda x: np.tan(p * x), 1, 2), "no root"),
    "loose pole": (lambda p: optimize.bisect(lambda x: np.tan(p * x), 1, 2, xtol=0.5), "no root"),
    "simple pole": (lambda p: optimize.root_scalar(lambda x: 1 / (x - p / 3), bracket=[0, 3]).root, "no root"),
    "asymptote": (lambda p: optimize.root(lambda x: p * np.exp(x), [0.0], method="broyden1").x[0], "no root"),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", WITHOUT_DERIVATIVE)
def test_asking_for_a_derivative_that_does_not_exist_raises(name):
    g, message = WITHOUT_DERIVATIVE[name]
    second = owlad.diff(g, 2), owlad.hessian(g), owlad.diff(owlad.diff(g)), owlad.grad(owlad.diff(g))
    for derivative in (owlad.grad(g), owlad.diff(g), *second, owlad.jit(owlad.grad(g), backend="numpy")):
        with pytest.raises(ConvergenceError, match=message):
            derivative(1.0)
    with pytest.raises(ConvergenceError, match=message):
        owlad.vmap(owlad.diff(g))(np.ones(2))


def test_compiled_code_notices_a_later_failure():
    compiled = owlad.jit(owlad.grad(lambda p: optimize.root(no_root, [1.0], (p,)).x[0]))
    close([compiled(-4.0), compiled(-9.0)], [-1 / 4, -1 / 6])
    with pytest.raises(ConvergenceError):
        compiled(1.0)


def by_success(p):
    result = optimize.root(no_root, [1.0], (p,))
    return result.x[0] if result.success else optimize.root(no_root, result.x + 1, (-p,)).x[0]


def by_status(p):
    x, _, status, _ = optimize.fsolve(no_root, 1.0, (p,), full_output=True)
    return x[0] if status == 1 else np.sqrt(p)


def by_value_error(p):
    try:
        return optimize.brentq(no_root, 0, 10, (p,))
    except ValueError:
        return np.sqrt(p)


def by_runtime_error(p):
    try:
        return optimize.newton(no_root, 1.5, args=(p,), maxiter=12)
    except ValueError:
        return 0.0
    except RuntimeError:
        return np.sqrt(p)


@pytest.mark.parametrize("g", [by_success, by_status, by_value_error, by_runtime_error])
def test_code_may_take_another_path_after_a_failure(g):
    for derivative in (owlad.grad(g), owlad.diff(g), owlad.jit(owlad.diff(g)), owlad.grad(owlad.jit(g))):
        close([derivative(p) for p in (-4.0, -4.0, 4.0, -9.0, 9.0)], [-1 / 4, -1 / 4, 1 / 4, -1 / 6, 1 / 6])


def test_scipys_errors_and_warnings_come_through():
    with pytest.raises(ValueError, match="different signs"):
        owlad.grad(lambda p: optimize.brentq(no_root, 0, 1, (p,)))(1.0)
    with pytest.warns(RuntimeWarning, match="progress"):
        assert owlad.grad(lambda p: (optimize.fsolve(no_root, 1.0, (p,)), p)[1])(1.0) == 1


@pytest.mark.parametrize("mode", MODES)
def test_the_items_of_a_batch_fail_alone(mode):
    def chosen(p):
        result = optimize.root(no_root, [1.0], (p,))
        return np.where(result.success, result.x[0], p)

    ps = np.array([-4.0, 1.0])
    close(owlad.jacobian(owlad.vmap(chosen), mode=mode)(ps), np.diag([-0.25, 1]))
    close(owlad.vmap(owlad.jacobian(chosen, mode=mode))(ps), [-0.25, 1])


@pytest.mark.filterwarnings("ignore:invalid value")
def test_one_items_error_does_not_turn_a_whole_batch():
    with pytest.raises(ValueError, match=r"an item of a batch: .*different signs"):
        owlad.vmap(lambda p: optimize.brentq(no_root, 0, 10, (p,)))(np.array([-4.0, 1.0]))
    with pytest.raises(TracingError):
        owlad.vmap(by_value_error)(np.array([-4.0, 1.0]))


@pytest.mark.parametrize("mode", MODES)
def test_the_entries_of_newtons_method_fail_alone(mode):
    def solved(p):
        with warnings.catch_warnings(action="ignore"):
            return optimize.newton(no_root, np.full(3, 1.5), lambda x, p: 2 * x, (p * np.array([-4, 1, np.nan]),))

    def first(p):
        return optimize.newton(no_root, np.full(2, 1.5), lambda x, p: 2 * x, (p * np.array([-4, 1]),))[0]

    with pytest.warns(RuntimeWarning, match="some failed"):
        close(owlad.jacobian(first, mode=mode)(1.0), 1.0)
    with pytest.raises(ConvergenceError):
        owlad.jacobian(lambda p: solved(p)[1], mode=mode)(1.0)


def test_a_singular_root_is_loud_even_if_its_error_is_caught():
    def g(p):
        try:
            return optimize.brentq(lambda x: (x - 1) ** 3 - p, 0, 3, maxiter=500)
        except ValueError:
            return p

    with pytest.raises((TracingError, LinAlgError), match="singular"):
        owlad.grad(g)(0.0)


def test_polishing_is_not_taken_for_a_lost_derivative():
    def g(p):
        with contextlib.suppress(TypeError):  # The caught refusal has the function checked against plain runs.
            p = float(p)
        return optimize.bisect(no_root, 0, 10, (-p,), xtol=1e-5)

    close(owlad.grad(g)(4.0), 0.25)


class Pipe:
    """Written with `math`, and read after the solve for what its last call stored."""

    def __init__(self, drop):
        self.drop = drop

    def __call__(self, speed):
        self.loss = math.pow(speed, 2)
        return self.loss * speed - self.drop


def stored_in_an_object(p):
    scipy.optimize.brentq(pipe := Pipe(p), 0, 10)
    return pipe.loss


def stored_in_a_variable(p):
    loss = None

    def error(speed):
        nonlocal loss
        loss = speed[0] ** 2
        return loss * speed - p

    scipy.optimize.fsolve(error, 1.0)
    return loss


@pytest.mark.parametrize("g", [stored_in_an_object, stored_in_a_variable])
def test_what_the_function_stored_has_derivatives(g):
    g = owlad.traceable(g)
    close(owlad.taylor(g, 8.0, 2), [4, 1 / 3, -1 / 144])
    compiled = owlad.jit(owlad.grad(g), backend="numpy")
    close([compiled(8.0), compiled(27.0), *owlad.vmap(g)(np.array([8.0, 27.0]))], [1 / 3, 2 / 9, 4, 9])
