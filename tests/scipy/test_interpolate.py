"""Interpolants, in their samples and at their points."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.interpolate

import owlad
from owlad.errors import ArgumentError, DerivativeWarning, ShapeError, UnsupportedError
from owlad.scipy import interpolate
from tests.scipy.agreement import traced_value
from tests.scipy.expressions import Expression, assert_same, since


def variables(seed):
    """Positions x and g from about 0 to 6; values y, Y and G; points q inside, and e outside too."""
    rng = np.random.default_rng(seed)
    shapes = {"y": (7,), "Y": (2, 7, 3), "G": (7, 6), "a": (), "b": (2, 3)}
    return {name: rng.normal(size=shape)[()] for name, shape in shapes.items()} | {
        "x": np.arange(7) + rng.uniform(-0.3, 0.3, 7),
        "g": 1.2 * np.arange(6) + rng.uniform(-0.3, 0.3, 6),
        "q": rng.uniform(0.5, 5.5, (2, 2)),
        "e": rng.permutation([-0.9, 2.4, 4.6, 6.8]) + rng.uniform(-0.05, 0.05, 4),
    }


def loop(y):
    return np.concatenate([y[:-1], y[:1]])


def uses(spline, points):
    """Each method of a `PPoly` or a `BSpline`."""
    derived = spline.derivative()(points), spline.antiderivative(2)(points)
    return spline(points), spline(points, 2), spline(points, 3), *derived, spline.integrate(points[0], points[1] + 9)


def case(text):
    return Expression(text, "scipy.interpolate", variables(0), loop=loop, uses=uses)


ENDS = ["'not-a-knot'", "'natural'", "'clamped'", "((1, a), (2, -a))", "((2, a), 'not-a-knot')"]
KINDS = ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "quadratic", "cubic", 5]
METHODS = ["linear", "nearest", "pchip", "slinear_legacy", "cubic_legacy", "quintic_legacy"]
SMOOTH = [
    *(f"[CubicSpline(x[:n], y[:n], bc_type={ends})(e) for n in (2, 3, 4, 7)]" for ends in ENDS),
    "[CubicSpline(x[:n], loop(y[:n]), bc_type='periodic')(e) for n in (2, 3, 4, 7)]",
    "uses(CubicSpline(x, Y, axis=1, bc_type=((1, b), 'natural')), e)",
    "uses(CubicSpline(x, loop(Y[0]), bc_type='periodic'), q[0])[:4], CubicSpline(x, Y, -2)(q), CubicSpline(x, y)(a)",
    "CubicSpline(x, loop(y), bc_type='periodic').integrate(-9 * q[0, 0], 4 * q[0, 1])",
    "CubicSpline(x, y + 1j * y[::-1])(q), CubicSpline(x, y).c, CubicSpline(list(x), list(y))([a, 1])",
    "uses(CubicHermiteSpline(x, Y, Y * Y, axis=1), e)",
    "uses(PchipInterpolator(x, Y, axis=1), e), PchipInterpolator(x[:2], y[:2])(q)",
    "PchipInterpolator(x, np.cumsum(y * y))(e), pchip_interpolate(x, y, q, der=[0, 1])",
    "Akima1DInterpolator(x, Y, axis=1)(q), Akima1DInterpolator(x, y, method='makima')(q)",
    "uses(PPoly(G, x), e), uses(PPoly(G[:3], -x), -e), PPoly(np.stack([G, G * G]), x, axis=1)(q)",
    *(f"make_interp_spline(x, y, {k})(e), make_interp_spline(x, Y, {k}, axis=1)(q, 1)" for k in (0, 1, 2, 3, 5)),
    *since("1.17", "make_interp_spline(x, y, 4)(e), make_interp_spline(x, y)(e, 6), CubicSpline(x, y)(e, 6)"),
    *(f"[make_interp_spline(x[:n], loop(y[:n]), {k}, bc_type='periodic')(e) for n in (4, 7)]" for k in range(1, 6)),
    "uses(make_interp_spline(x, Y, axis=1, bc_type=([(1, b)], 'natural')), e)",
    "make_interp_spline(x, y, 5, bc_type=([(1, a), (2, 0)], [(3, 1), (4, a)]))(e)",
    "make_interp_spline(x, y, 2, bc_type=(None, 'clamped'))(e), make_interp_spline(x, y).derivative(2).tck[:2]",
    "make_interp_spline(x, y, 2, t=np.concatenate([[-1] * 3, g[1:-1], [7] * 3]))(e)",
    "uses(BSpline(np.concatenate([x, g + 7]), G, 5), e), BSpline(x, y, 2, 'periodic')(e)",
    "BSpline(x, y, 2, 'periodic').integrate(a, 11), BSpline(x, y, 2, False).integrate(a, 3.5)",
    "BSpline.construct_fast(x, y[:5], 1)(e), BSpline(x, Y, 2, axis=1).antiderivative().c",
    *(f"interp1d(x, y, {kind!r})(q), interp1d(x[::-1], Y, {kind!r}, 1, None, False, (a, b))(e)" for kind in KINDS),
    "interp1d(x, y, fill_value='extrapolate')(e), interp1d(x, G, 3, 0, assume_sorted=True)(a + 3)",
    *(f"interpn((x, g[::-1]), G, q, {method!r})" for method in METHODS),
    *(f"interpn((g[:2], x), Y, (a / 9, e[:, None]), {method!r}, False, None)" for method in METHODS[:2]),
    "RegularGridInterpolator((x,), G, 'pchip', False, a)(e), RegularGridInterpolator((x, g), G)(q[0], 'cubic_legacy')",
    "interpn((g[:2], x, x[:3]), Y, q[..., None] * [0.1, 1, 0.3], 'linear', False, a)",
    *(f"splev(e, splrep(x, y, k={k}), 1), splrep(x, y, k={k})[:2]" for k in (1, 2, 4)),
    *(f"[InterpolatedUnivariateSpline(x, y, ext={ext})(e, nu) for nu in (0, 1)]" for ext in (0, "'zeros'", 3)),
    "[(s.integral(a, 9), s.derivative()(e), s.antiderivative()(e)) for s in [UnivariateSpline(x, y, s=0, ext=3)]]",
    "splev(e, (x, [y, y * y], 2)), splev(e, make_interp_spline(x, y), 1), splint(a, 3, splrep(x, y))",
    "UnivariateSpline(np.arange(9), np.arange(9) % 4, s=2)(e)",
    "[(s(np.sort(e), np.sort(q[0])), s.ev(e, a, 1)) for s in [RectBivariateSpline(x, g, G, ky=2)]]",
    "[bisplev(u, v, (x, g, G[:4, :4].ravel(), 2, 1)) for u, v in [(a, 2.2), (a, [2, 3]), ([1, 5], a)]]",
]
WITH_NANS = [
    "uses(CubicSpline(x, Y, 1, extrapolate=False), e), CubicSpline(x, y)(e, extrapolate=False)",
    "make_interp_spline(x, y)(e, extrapolate=False), Akima1DInterpolator(x, y)(e)",
    "[f(x, y)(e * [1, np.nan, 1, 1]) for f in (CubicSpline, make_interp_spline, PchipInterpolator)]",
    *(f"[interp1d(x, y, {kind!r}, -1, 1, False, fill)(e) for fill in (np.nan, 'extrapolate')]" for kind in KINDS),
    *(f"interp1d(x, y + np.array([0, 0, np.nan, 0, 0, 0, 0]), {kind!r})(x)" for kind in ("linear", "cubic")),
    "interpn((x, g), G, (e, [1, 1, np.nan, 1]), bounds_error=False)",
]
ON_KNOTS = [
    *(f"interp1d(x // 1 * 0 + range(7), y, {kind!r})(np.arange(13) / 2)" for kind in KINDS),
    "interp1d([0, 1, 1, 2, 3, 4, 4], y)([0, 1, 4]), interp1d([0, 1, 1, 2, 3, 4, 5], G.T)([0, 1, 5])",
    "CubicSpline(x, y, extrapolate=False)(x, 3), make_interp_spline(x, y)(x, 3), interpn((x, g), G, (x[:, None], g))",
    "interpn((range(7), [1.0]), G[:, :1], (np.arange(13) / 2, 1), 'nearest'), interpn((x, [1.0]), G[:, :1], (q, 1))",
    "PchipInterpolator(x, y * 0 + [0, 0, 1, 1, 2, 0, 0])(e), Akima1DInterpolator(range(7), y * 0 + range(7))(q)",
    "CubicSpline(x, y)(q[:0]), interp1d(x, y)(q[:0]), make_interp_spline(x, G[:, :0])(q)",
]


@pytest.mark.parametrize("text", SMOOTH)
def test_values_and_derivatives(text):
    case(text).check(tolerance=1e-9)


@pytest.mark.parametrize("text", WITH_NANS + ON_KNOTS)
def test_values_at_hard_points(text):
    case(text).check(order=0)


@pytest.mark.parametrize("method", ["slinear", "cubic", "quintic"])
def test_splines_on_a_grid(method):
    """SciPy finds their coefficients by an iteration, which leaves an error. Its older methods solve exactly."""
    x, g, values, q = (variables(0)[name] for name in ("x", "g", "G", "q"))
    exact = scipy.interpolate.interpn((x, g), values, q, f"{method}_legacy")
    assert_same(traced_value(lambda values: interpolate.interpn((x, g), values, q, method), values), exact)
    table = interpolate.RegularGridInterpolator((x, g), values, method)
    assert_same(traced_value(lambda q: (table(q), table(q, nu=(1, 0))), q), (table(q), table(q, nu=(1, 0))))
    assert_same(owlad.grad(lambda q: table(q).sum())(q)[:, 1], table(q, nu=(0, 1)))


@pytest.mark.parametrize(
    "text",
    [
        "CubicSpline(x, y)(e), PchipInterpolator(x, y).integrate(a, 4), CubicSpline(x, loop(y), 0, 'periodic')(e)",
        "make_interp_spline(x, y, bc_type='natural')(e), [interp1d(x, y, kind)(q) for kind in ('linear', 'next', 2)]",
        "[interpn((x, g), G, q, method) for method in ('linear', 'nearest', 'pchip')]",
    ],
)
def test_a_batch_and_a_graph_pin_no_value(text):
    case(text).check_elsewhere(variables(1))


@pytest.mark.parametrize("make", ["CubicSpline", "make_interp_spline", "PchipInterpolator"])
def test_higher_derivatives(make):
    x, y = variables(0)["x"], variables(0)["y"]
    spline = getattr(interpolate, make)(x, y)
    assert_same(owlad.taylor(spline, 2.5, 4), np.array([spline(2.5, nu) for nu in range(5)]) / [1, 1, 2, 6, 24])
    case(f"{make}(x[:5], y[:5])(q[0])").check(order=2)


def test_a_knot_is_a_kink_only_for_a_derivative_that_jumps_there():
    x, y = variables(0)["x"], variables(0)["y"]
    for smooth in (interpolate.CubicSpline(x, y), interpolate.make_interp_spline(x, y)):
        assert_same(owlad.hessian(smooth)(x[3]), smooth(x[3], 2))
    for kinked in (interpolate.PchipInterpolator(x, y), interpolate.interp1d(x, y)):
        with pytest.warns(DerivativeWarning):
            owlad.hessian(lambda q, kinked=kinked: kinked(q) ** 2)(x[3])


def test_compiled_code_checks_the_bounds_and_the_order():
    f = owlad.jit(lambda x, q: interpolate.interp1d(x, x)(q) + interpolate.CubicSpline(x, x)(q))
    x = np.arange(4.0)
    assert [f(x, 1.5), f(x, 2.5)] == pytest.approx([3, 5])
    with pytest.raises(ValueError, match="interpolation range"):
        f(x, 3.5)
    with pytest.raises(ValueError, match="strictly increasing"):
        f(x[::-1], 1.5)


def test_a_lookup_can_be_exported():
    x, g, values = (variables(0)[name] for name in "xgG")
    tables = [make(x, values[:, 0]) for make in (interpolate.CubicSpline, interpolate.interp1d)]
    grid = interpolate.RegularGridInterpolator((x, g), values, "cubic")
    slope = owlad.grad(lambda q: tables[0](q) * tables[1](q) * grid((q, q)))
    assert "Bisection" in owlad.trace(slope, 1.0).source("c")


def test_a_table_in_a_compiled_loop():
    x, y = variables(0)["x"], variables(0)["y"]

    def simulate(y, loop=lambda step, state: owlad.fori_loop(0, 40, lambda i, state: step(state), state)):
        table = interpolate.interp1d(x, y, "cubic")
        return loop(lambda state: state + 0.01 * table(state), 3.3)

    def unrolled(step, state):
        for _ in range(40):
            state = step(state)
        return state

    assert_same(owlad.jit(owlad.grad(simulate))(y), owlad.grad(simulate)(y, unrolled))
    with pytest.raises(ValueError, match="interpolation range"):
        owlad.jit(simulate)(y + 100)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_compiled_search_is_numpys(side):
    edges, points = np.array([-np.inf, 0, 1, 1, 2, np.nan]), np.array([np.nan, -np.inf, np.inf, 1, 0.5, -0.0])
    search = owlad.jit(lambda a, v: (np.searchsorted(a, v, side), np.searchsorted(a[:0], v, side)), backend="c")
    for _ in range(2):
        assert_same(search(edges, points), (np.searchsorted(edges, points, side), np.zeros(6)))


@pytest.mark.parametrize("bc_type", ["not-a-knot", "periodic"])
@pytest.mark.parametrize("make", [interpolate.CubicSpline, interpolate.make_interp_spline])
def test_memory_is_linear_in_the_samples(make, bc_type):
    x = np.arange(10_000.0)
    tracemalloc.start()
    gradient = owlad.grad(lambda x, y: make(x, y, bc_type=bc_type)(x[:-1] + 0.5).sum(), (0, 1))(x, loop(np.sin(x)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * x.nbytes
    assert gradient[1].sum() == pytest.approx(len(x) - 1)


def test_a_traced_spline_acts_as_one_of_scipys():
    def f(y):
        y = y.copy()
        spline = interpolate.CubicSpline(np.arange(7), y)
        assert isinstance(spline.derivative(), scipy.interpolate.CubicSpline)
        y[:] = 0
        before = copy.deepcopy(spline)
        spline.c[-1] += 1
        values = spline([0.5, 1.5])
        values[0] = 2
        return values, before(1.5)

    y = variables(0)["y"]
    assert_same(traced_value(f, y), f(y))


MADE_EARLIER = scipy.interpolate.interp1d([0, 1, 9], [1, 3, 2], "quadratic")


def through_scipys_names(y):
    spline = scipy.interpolate.PchipInterpolator(np.arange(7), y)
    return spline.derivative()(2.5), MADE_EARLIER(y[0] + 4), scipy.interpolate.interpn([range(7)], y, [1.5])


def test_traceable_reaches_the_forms():
    y = variables(0)["y"]
    assert_same(traced_value(owlad.traceable(through_scipys_names), y), through_scipys_names(y))
    owlad.check_grads(owlad.traceable(through_scipys_names), (y,))


@pytest.mark.parametrize("module", [interpolate, scipy.interpolate])
@pytest.mark.parametrize("name", ["CubicSpline", "interp1d", "InterpolatedUnivariateSpline"])
def test_a_users_subclass(module, name):
    class Doubled(getattr(module, name)):
        def __init__(self, y):
            self.factor = 2
            super().__init__(np.arange(7), y)

        def __call__(self, x):
            return self.factor * super().__call__(x)

    def f(y):
        return Doubled(y)(2.5)

    y = variables(0)["y"]
    assert_same(owlad.grad(owlad.traceable(f))(y), np.array([f(unit) for unit in np.eye(7)]))


def test_a_subclass_that_evaluates_in_its_own_way_is_refused():
    class Own(interpolate.PPoly):
        def _evaluate(self, x, nu, extrapolate, out):
            out[:] = 7

    with pytest.raises(UnsupportedError, match=r"Own\.__call__"):
        owlad.grad(Own([[1.0], [0.0]], [0, 1]))(0.5)


@pytest.mark.parametrize("make", ["CubicSpline", "make_interp_spline", "interp1d", "InterpolatedUnivariateSpline"])
def test_an_interpolant_outlives_its_transform(make):
    x, y, made = np.arange(7), variables(0)["y"], []
    owlad.grad(lambda y: made.append(getattr(interpolate, make)(x, y)) or y[0])(y)
    assert_same(pickle.loads(pickle.dumps(made[0]))([2.5]), getattr(scipy.interpolate, make)(x, y)([2.5]))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("CubicSpline(x[::-1], y)", ArgumentError, "strictly increasing"),
        ("CubicSpline(g, y)", ShapeError, "as long as axis 0"),
        ("CubicSpline(x, y + np.inf)", ArgumentError, "must be finite"),
        ("CubicSpline(x, y, bc_type='periodic')", ArgumentError, "first and last values"),
        ("CubicSpline(x, y, bc_type='free')", ArgumentError, "got 'free'"),
        ("CubicSpline(x, y, bc_type=((1, b), (1, b)))", ShapeError, r"must have shape \(\)"),
        ("CubicSpline(x, y).roots()", UnsupportedError, r"PPoly.roots .* covered is: antiderivative"),
        ("CubicSpline([0, 1], [0, 1]).solve(a)", UnsupportedError, r"PPoly.solve cannot take traced"),
        ("PchipInterpolator(x, 1j * y)", TypeError, "must be real"),
        ("make_interp_spline(x[:3], y[:3])", ShapeError, "at least 4 samples"),
        ("make_interp_spline(x, y, 5, bc_type='natural')", ShapeError, "need 11 samples and end conditions"),
        ("make_interp_spline(x, y, 1, t=[-1, -1, 5.1, 5.2, 5.3, 5.4, 5.5, 7, 7])", ArgumentError, "singular"),
        ("interp1d(x, y, 'smooth')", ArgumentError, "'smooth' is not a degree"),
        ("interp1d(x, y, fill_value=b)", ShapeError, "fill_value must broadcast"),
        ("interpn((x, g), G, (e, e))", ArgumentError, "out of bounds"),
        ("interpn((x, g), G, b)", ShapeError, "3 coordinates"),
        ("interpn((x, g), G, q, 'splinef2d')", UnsupportedError, "splinef2d"),
        ("RegularGridInterpolator((x, g), G, 'cubic', solver=print)", UnsupportedError, "`solver`"),
        ("UnivariateSpline(x, y)", UnsupportedError, "`s=None`"),
        ("splrep(x, y, per=1)", UnsupportedError, "`per=1`"),
        ("splev(e, splrep(x, y), ext=2)", ArgumentError, "outside the knots"),
        ("BPoly([[1.0], [2.0]], [0, 1])(a)", UnsupportedError, "BPoly.__call__"),
        ("BPoly(b, [0, 1, 2, 3])", UnsupportedError, "BPoly"),
        ("KroghInterpolator([0, 1], [1, 2])(a)", UnsupportedError, "KroghInterpolator.__call__"),
        ("griddata(x, y, q)", UnsupportedError, "griddata"),
    ],
)
def test_bad_input(text, error, message):
    with pytest.raises(error, match=message):
        traced_value(case(text).ours, *case(text).args)
