"""Tables and other array-likes keep their meaning under jit, and a write into an argument is not lost in silence."""

import dataclasses
import types

import numpy as np
import pytest

import owlad
from tests.compiler.support import assert_close

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error", "ignore:the matrix subclass", "ignore:The unit of")

W = np.array([0.5, 2.0])


def table():
    return pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [10.0, np.nan, 60.0], "kind": list("xyx")}, index=[2, 0, 1])


def table_loss(w, t):
    z = (t[["a", "b"]] - t[["a", "b"]].mean()) / t.a.std()
    aligned = t["a"] + t["a"].sort_index() * t.groupby("kind").a.transform("sum")
    return np.sum(np.dot(z.fillna(0), w) ** 2) + (w[0] * aligned).var() + w[1] * t.a[0]


@pytest.mark.parametrize("captured", [False, True])
def test_a_table_keeps_its_meaning_and_its_changes_are_seen(captured, builds):
    gradient, t = owlad.grad(table_loss), table()
    compiled = owlad.jit(lambda w: gradient(w, t), "numpy") if captured else owlad.jit(gradient, "numpy")
    changes = ["", "t.iloc[0, 0] = 7", "t['b'] *= 2", "t.index = [0, 1, 2]", "t.loc[0, 'kind'] = 'y'"]
    for change in changes:
        exec(change)
        for w in (W, 2 * W):
            assert_close(compiled(w) if captured else compiled(w, t.copy()), gradient(w, t))
    assert len(builds) == len(changes)


def test_only_the_columns_that_are_read_are_guarded(builds):
    t = table()
    compiled = owlad.jit(lambda w: w * t["a"].sum() * t.b.max(), "numpy")
    for step in range(6):
        t["prediction"], t.loc[0, "ab"[step % 2]] = step, 100 + step // 4
        assert_close(compiled(W), W * t["a"].sum() * t.b.max())
    assert len(builds) == 4


@pytest.mark.parametrize("view", [lambda t: t.groupby("kind"), lambda t: t.rolling(2)])
def test_a_change_to_a_grouped_table_is_seen(view):
    t = table()
    grouped = view(t)

    def f(w):
        return w * grouped["a"].max().sum()

    compiled = owlad.jit(f, "numpy")
    for a in (1.0, 50.0):
        t.loc[0, "a"] = a
        assert_close(compiled(W), f(W))


def test_results_keep_their_labels():
    def f(k, t):
        return k * t["a"], t[["a", "b"]] * k, t.b.shift()

    compiled = owlad.jit(f, "numpy")
    for k in (2.0, 3.0, 4.0):
        for got, expected in zip(compiled(k, table()), f(k, table()), strict=True):
            assert got.equals(expected)
            got.iloc[:] = 0


def batches():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 2)), rng.permutation(40), ["a", "b"]).assign(n=rng.integers(1, 9, 40))
    data.iloc[25, 0] = np.nan
    return [data.iloc[i : i + 5] for i in range(0, 40, 5)]


def assert_same_tables(got, expected):
    if isinstance(expected, (pd.Series, pd.DataFrame)):
        assert all(a.equals(b) for a, b in zip(got.axes, expected.axes, strict=True))
    np.testing.assert_allclose(got, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        owlad.grad(lambda w, t, y: np.sum((t[["a", "b"]].to_numpy() @ w - y.values) ** 2)),
        owlad.grad(lambda w, t, y: (w[0] * t.b / t.b.std() - y).var() * len(t.columns)),
        lambda w, t, y: w[0] * t.a.sum() + t["a"].argmax() + t.loc[:, "n"].mean() + y.iloc[0],
        lambda w, t, y: t[["a", "b"]] @ w - y,
        lambda w, t, y: (w[0] * t)[1:4].T,
    ],
)
def test_mini_batches_share_a_graph(f, builds):
    compiled = owlad.jit(f, "numpy")
    for t in batches():
        assert_same_tables(compiled(W, t, t.n / 2), f(W, t, t.n / 2))
    assert len(builds) == 2


@pytest.mark.parametrize(
    "f",
    [
        lambda w, t: w * (7 in t.b),
        lambda w, t: w * t.index[0],
        lambda w, t: w * t.b.sort_index().loc[:3].sum(),
        lambda w, t: w * t.a.fillna(9).sum(),
        lambda w, t: w * (t.b * pd.Series(np.arange(40.0))).sum(),
        lambda w, t: w * (t.dropna() if isinstance(t, pd.DataFrame) else t).b.sum(),
        lambda w, t: w * (t if isinstance(t, np.ndarray) else t.dropna()).b.sum(),
        lambda w, t: w * (t.dropna() if hasattr(t, "dropna") else t).b.sum(),
        lambda w, t: t.n,
    ],
)
def test_mini_batches_keep_the_meaning_that_only_pandas_has(f):
    compiled = owlad.jit(f, "numpy")
    for t in batches():
        assert_same_tables(compiled(W, t), f(W, t))


def test_a_large_table_is_traced_at_once(builds):
    compiled = owlad.jit(owlad.grad(lambda w, t: np.sum((t @ w) ** 2)), "numpy")
    for x in np.random.default_rng(0).normal(size=(3, 500, 2)):
        assert_close(compiled(W, pd.DataFrame(x)), 2 * x.T @ x @ W)
    assert [len(listing.nodes) < 50 for listing in builds] == [True]


def test_a_traced_table_does_what_pandas_refuses_to_do_with_traced_values(builds):
    compiled = owlad.jit(owlad.grad(lambda w, t: np.mean((t @ w) ** 2)), "numpy")
    for x in np.random.default_rng(0).normal(size=(3, 5, 2)):
        assert_close(compiled(W, pd.DataFrame(x)), 2 * x.T @ x @ W / 5)
    assert len(builds) == 1


def test_trying_to_trace_a_table_takes_no_extra_random_numbers():
    rng, t = np.random.default_rng(0), pd.Series(np.ones(1000))
    compiled = owlad.jit(lambda t: t.mean() * rng.normal(), "numpy")
    with pytest.warns(RuntimeWarning, match="random"):
        assert_close([compiled(t) for _ in range(4)], list(np.random.default_rng(0).normal(size=4)))


def test_tables_are_aligned_when_their_labels_come_to_differ():
    def f(a, b):
        return (a * b).sum()

    compiled = owlad.jit(f, "numpy")
    for i, t in enumerate(batches()):
        other = t.b if i < 4 else t.b[::-1]
        assert_close(compiled(t.n, other), f(t.n, other))


def array_likes():
    xarray, pint = pytest.importorskip("xarray"), pytest.importorskip("pint")
    units = pint.UnitRegistry()
    return [
        (lambda k: np.ma.masked_greater([1.0, 2.0, 9.0], k), lambda a: a.mean()),
        (lambda k: np.array([[1.0, k], [3.0, 4.0]]).view(np.matrix), lambda a: (a * a)[0, 1]),
        (lambda k: xarray.DataArray([[1.0, k], [3.0, 4.0]], dims=["i", "j"]), lambda a: (a * a.T).sum().item()),
        (lambda k: np.ones(2) * units("km" if k > 2 else "cm"), lambda a: a.m_as("m").sum()),
        (lambda k: pd.Series([1.0, 5.0, k]), lambda a: a.std()),
        (lambda k: pd.Index([1.0, 5.0, k]), lambda a: a.get_loc(5) + a[2]),
        (lambda k: np.rec.fromarrays([[1.0, k]], names="x"), lambda a: a.x.sum()),
    ]


def test_other_array_likes_keep_their_meaning(builds):
    for make, reduce in array_likes():
        builds.clear()
        compiled = owlad.jit(lambda w, a, reduce=reduce: w * reduce(a), "numpy")
        for a in [make(1.5), make(5.5)] * 2:
            assert_close(compiled(W, a), W * reduce(a))
        assert len(builds) == 2, make(1)


def test_a_data_array_keeps_its_names_in_a_result(builds):
    xarray = pytest.importorskip("xarray")
    data = xarray.DataArray([[1.0, 2.0], [3.0, 4.0]], {"i": [5, 7]}, ["i", "j"])

    def f(k, a):
        return k * a.T + a, (k * a * a.T).sum()

    compiled = owlad.jit(f, "numpy")
    for k in (1.0, 2.0, 3.0):
        assert all(a.identical(b) and a.dtype == float for a, b in zip(compiled(k, data), f(k, data), strict=True))
    assert len(builds) == 1


def test_a_result_that_cannot_be_rebuilt_is_refused():
    metre = pytest.importorskip("pint").UnitRegistry().metre
    with pytest.raises(owlad.OwladError, match="Quantity"):
        owlad.jit(lambda x: x * (2 * metre), "numpy")(W)


def test_trace_says_that_a_table_becomes_an_array():
    with pytest.warns(RuntimeWarning, match="in place of a Series"):
        assert owlad.trace(lambda s: s.sum(), pd.Series([1.0, 2.0]))(W) == 2.5


@dataclasses.dataclass
class Box:
    w: np.ndarray


WRITES = [
    "a[0] = 1",
    "a += 1",
    "a[::-1][:1] *= 2",
    "np.sin(a, out=a)",
    "a[::-1].sort()",
    "d['w'] = 2 * a",
    "d['new'] = a",
    "d['w'][0] = 3",
    "d['items'].append(a)",
    "d['box'].w = -a",
    "d['box'].other = a",
]


def arguments():
    return W.copy(), {"w": W.copy(), "items": [1.0], "box": Box(W.copy())}


@pytest.mark.parametrize("eagerly", [False, True])
@pytest.mark.parametrize("statement", WRITES)
def test_a_write_into_an_argument_warns(statement, eagerly):
    scope = {"np": np}
    exec(f"def f(a, d):\n {statement}\n return a + d['w']", scope)
    compiled, args = owlad.jit(scope["f"], "numpy"), arguments()
    with pytest.warns(RuntimeWarning, match="caller will not see"), owlad.debug_nans() if eagerly else np.errstate():
        assert_close(compiled(*args), scope["f"](*arguments()))
    assert_close([compiled(*args), args], [scope["f"](*arguments()), arguments()])


def test_a_traced_value_stored_in_an_object_warns():
    with pytest.warns(RuntimeWarning, match="caller will not see"):
        owlad.jit(lambda a, state: setattr(state, "w", 2 * a) or a, "numpy")(W, types.SimpleNamespace())


def test_a_write_into_a_copy_does_not_warn():
    def f(a, d, k):
        a, d, k = a.copy(), dict(d), k + 1
        a[0] = d["w"] = k
        return a, owlad.grad(lambda b: b.__imul__(2).sum())(d["box"].w)

    assert_close(owlad.jit(f, "numpy")(*arguments(), 2.0), f(*arguments(), 2.0))
