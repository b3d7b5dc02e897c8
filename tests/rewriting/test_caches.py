"""A package's caches neither keep a traced value nor hide a derivative, and neither do its shortcuts."""

import functools
import math

import numpy as np
import pytest

import owlad
from owlad import DerivativeWarning, grad, traceable

LAST = None
BY_KEY = {}


class Fluid:
    __slots__ = ("__dict__", "t", "value")
    shared = None

    def __init__(self):
        self.t = self.value = None
        self.__private, self.pair = None, None

    def by_last_argument(self, t):
        if t != self.t:
            self.t, self.value = t, math.exp(t)
        return self.value

    def by_close_argument(self, t):
        if self.t is None or not np.allclose(t, self.t, 1e-15, 0):
            self.t, self.value = t, math.exp(t)
        return self.value

    def by_text(self, t):
        if (key := f"{t:.17g}") not in BY_KEY:
            BY_KEY[key] = math.exp(t)
        return BY_KEY[key]

    def by_key(self, t):
        return BY_KEY.setdefault((t, 1), [math.exp(t)])[0]

    @functools.lru_cache  # noqa: B019
    def by_decorator(self, t):
        return math.exp(t)

    def everywhere(self, t):
        global LAST
        y = LAST = Fluid.shared = self.__private = math.exp(t)
        self.pair = (y, np.full(2, y))
        return y

    def state(self):
        private = [] if self.pair is None else [self.__private, *self.pair, LAST, Fluid.shared]
        keys = [key[0] for key in BY_KEY if type(key) is tuple]
        return [self.t, self.value, *private, *keys, *(y[0] if type(y) is list else y for y in BY_KEY.values())]


METHODS = ["by_last_argument", "by_close_argument", "by_text", "by_key", "by_decorator", "everywhere"]
AT_A_TIE = pytest.mark.filterwarnings("ignore:A second or higher derivative was taken exactly at a kink or a tie")
PLAIN = {type(None), float, np.float64, np.ndarray}


@AT_A_TIE
@pytest.mark.parametrize("name", METHODS)
def test_a_cache_hides_no_derivative(name):
    f = getattr(Fluid(), name)
    for transform in (grad, grad, lambda f: grad(grad(f)), lambda f: owlad.diff(f, 3)):
        assert f(0.5) == pytest.approx(math.exp(0.5))
        assert transform(traceable(f))(0.5) == pytest.approx(math.exp(0.5), rel=1e-11)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("transform", [grad, functools.partial(owlad.jit, backend="numpy"), owlad.vmap])
@pytest.mark.filterwarnings("ignore:jit")
def test_a_cache_keeps_no_traced_value(name, transform):
    BY_KEY.clear()
    f = getattr(fluid := Fluid(), name)
    if transform is not owlad.vmap:
        transform(traceable(f))(0.25)
    elif name != "by_text":
        transform(traceable(f))(np.array([0.5, 0.25]))
    assert {type(x) for x in fluid.state()} <= PLAIN
    assert type(f(0.25)) in PLAIN and f(0.25) == pytest.approx(math.exp(0.25))


def test_a_failed_call_and_an_enclosing_variable_keep_none_either():
    last = None

    def f(x):
        nonlocal last
        last = math.exp(x)
        raise KeyError

    with pytest.raises(KeyError):
        grad(traceable(f))(0.0)
    assert type(last) is np.float64 and last == 1


def test_what_is_stored_stays_traced_until_the_transform_ends():
    fluid = Fluid()

    def f(x):
        traceable(fluid.everywhere)(x)
        return fluid.pair[1].sum()

    assert grad(f)(0.0) == 2


def test_a_cache_of_plain_values_still_works():
    @functools.cache
    def table(n):
        return np.zeros(n) + math.pi

    class Lazy:
        @functools.cached_property
        def ones(self):
            return np.ones(2)

    lazy = Lazy()
    f = grad(traceable(lambda x: x * table(2) @ lazy.ones))
    assert f(1.0) == f(2.0) == 2 * math.pi and table.cache_info().misses == 1
    assert type(table(2)) is type(lazy.ones) is np.ndarray


def power(n):
    return 9.0 if n == 2 else 3.0**n


def by_two_inequalities(n):
    return 3.0**n if n < 2 or n > 2 else 9.0


@AT_A_TIE
@pytest.mark.parametrize(
    "f",
    [
        *(power, by_two_inequalities, lambda n: 9.0 if n in (2, 7) else 3.0**n, lambda n: 3.0**n if n - 2 else 9.0),
        lambda n: np.where(n * np.ones(1) == 2, 9.0, 3.0**n)[0],
    ],
)
def test_a_shortcut_for_one_point_gives_way_to_the_general_formula(f):
    g = traceable(f)
    slopes = [grad(g)(2.0), owlad.jvp(g, (2.0,), (1.0,))[1], owlad.jit(grad(g), backend="numpy")(2.0)]
    compiled = owlad.jit(g, backend="numpy")
    slopes += [grad(compiled)(x) * 3 ** (2 - x) for x in (3.0, 2.0, 2.0)]
    np.testing.assert_allclose(slopes, 9 * math.log(3), rtol=1e-11)
    np.testing.assert_allclose(grad(grad(g))(2.0), 9 * math.log(3) ** 2, rtol=1e-11)


def bisect(x, tolerance):
    low, high = 0.0, 2.0
    while high - low > tolerance:
        middle = (low + high) / 2
        low, high = (low, middle) if math.exp(middle) > x else (middle, high)
    return low


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1.0 if x == 2 else 2 * (math.exp(x - 2) - 1 - (x - 2)) / (x - 2) ** 2,
        lambda x: 9.0 if abs(x - 2) < 1e-9 else 3.0**x,
        lambda x: 9.0 if math.isclose(x, 2) else 3.0**x,
        lambda x: bisect(x, 1e-12),
        lambda x: bisect(x, 1e-4),
        lambda x: round(x, 12),
        lambda x: np.full(2, x).round(decimals=14)[0],
        lambda x: float(str(x)),
    ],
)
def test_a_slope_that_is_lost_is_warned_of(f):
    with pytest.warns(DerivativeWarning, match=r"not the slope(.|\n)*test_caches\.py"):
        grad(traceable(f))(2.0)


def by_halving(x):
    low, high = 0.0, 2.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 > x else (middle, high)
    return low


@pytest.mark.parametrize("f", [by_halving, lambda x: bisect(x, 1e-9)])
def test_a_bisection_is_warned_of_when_its_loop_is_compiled(f):
    for g in (owlad.jit(grad(traceable(f)), backend="numpy"), grad(owlad.jit(traceable(f), backend="numpy"))):
        with pytest.warns(DerivativeWarning, match="not the slope"):
            g(2.0)


def test_a_long_compiled_loop_with_few_comparisons_is_not_run_as_python():
    def f(x):
        for _ in range(5):
            for _ in range(10**7):  # As Python on traced values, this would take an hour.
                x = 1.0 * x
            if x > 100:
                break
        return x * x

    assert "10000000" in owlad.trace(grad(traceable(f)), 2.0).source("numpy")


def test_a_test_for_zero_is_a_tie_when_compiled():
    def f(n):
        if not n - 2:
            return 4.0
        return n * n

    assert owlad.jit(grad(traceable(f)), backend="numpy")(2.0) == pytest.approx(4)


def newton(x):
    y = 1.0
    while abs(step := (y * y - x) / (2 * y)) > 1e-14:
        y -= step
    return y


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: x if x > 2 else 2.0, 0),
        (lambda x: 5.0 if x == 2 else x, 0),
        (lambda x: 0.0 if x == 2 else (x - 2) ** 3, 0),
        (lambda x: x * owlad.stop_gradient(x) if x >= 2 else 0.0, 2),
        (lambda x: print(f"{x}") or x * np.random.default_rng(0).integers(3, 4), 3),
        (newton, pytest.approx(8**-0.5)),
    ],
)
def test_a_kink_a_jump_and_a_right_slope_are_left_alone(f, slope, capsys):
    assert grad(traceable(f))(2.0) == slope
    assert capsys.readouterr().out.count("\n") <= 1


def test_an_array_with_pending_writes_is_settled_after_jit():
    kept = {}

    def f(x):
        kept["matrix"] = matrix = np.zeros(3)
        matrix[0] = 1.0 * x
        y = matrix.sum()
        matrix[1] = 2 * x
        return y

    assert owlad.jit(traceable(f), backend="numpy")(2.0) == 2
    assert type(kept["matrix"]) is np.ndarray and kept["matrix"].tolist() == [2, 4, 0]
