"""Code on pandas data gives pandas' own value inside a transform, and that value's derivative."""

import numpy as np
import pytest

import owlad
import owlad.numpy

pd = pytest.importorskip("pandas")

X = np.array([0.4, 1.3])
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 2)), columns=["a", "b"], index=[3, 0, 9, 1, 4])
PROGRAMS = """
r.std() + r.var() + r.std(ddof=0) + np.std(r) + r.median() + r.prod()
np.exp(-r / 2).std() + (1 - r**2).var() + (r * r).std() + r.abs().std() + r.clip(lower=-1).std()
np.maximum(df.a, x[0]).std() + np.hypot(x[1], df.b).var() + (np.arange(5) * r).std()
r[0] + 2 * r.iloc[0] + 3 * r.loc[9] + r[1:].std() + r.iloc[:3].var() + r[df.a > 0].std()
sum(k * v for k, v in enumerate(r)) + r.values.std() + r.to_numpy()[0] + np.asarray(r)[1]
onp.asarray(r).std() + onp.array(r)[0] + r.copy().std() + np.diff(r).std() + np.sort(r)[0]
(gaps * x[0]).sum() + np.mean(gaps - x[1]) + ((gaps - x[0]) ** 2).mean() + (gaps * x[1]).cumsum().std()
(df * x).sum().max() + (df * x).mean(axis=1).std() + (df * x).std()["b"] + (df * x)["a"].var()
(df * x).T.sum().std() + ((df * x) @ x).std() + r @ r + r.dot(df.a) + np.dot(r, r) + (r @ df)["a"]
(df * x - (df * x).mean()).iloc[1, 0] + np.where(r > 0, r, 0).std() + np.linalg.norm(r) + np.cumsum(r).std()
np.sum(df * x, axis=0).std() + np.mean(df * x, 1).std() + r.astype(float).std() + (r % 0.7).std() + (9 in r)
np.concatenate([r, r]).std() + np.stack([r, df.a]).std() + np.median(r) + r.max() + np.polyval(x, r).sum()
"""


def program(source):
    scope = {"np": np, "onp": owlad.numpy, "df": TABLE, "gaps": TABLE.a.where(TABLE.b > 0)}
    return lambda x: eval(source, {**scope, "x": x, "r": TABLE.a * x[0] - x[1] * TABLE.b})


@pytest.mark.parametrize("source", PROGRAMS.strip().splitlines())
def test_value_and_derivative(source):
    f = program(source)
    expected = [(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    value, gradient = owlad.value_and_grad(f)(X)
    np.testing.assert_allclose(value, f(X), rtol=1e-12)
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)
    np.testing.assert_allclose(owlad.jacobian(f, mode="forward")(X), gradient, rtol=1e-12)
    np.testing.assert_allclose(owlad.jit(owlad.grad(f), backend="numpy")(X), gradient, rtol=1e-12)


def test_writes_go_by_label():
    def f(x):
        r = TABLE.a * x
        r[0] = 0.0
        r.iloc[-1] = x**2
        r[TABLE.index == 9] *= 3
        r += x
        return r

    np.testing.assert_allclose(owlad.jacobian(f)(2.0), TABLE.a * [1, 0, 3, 1, 0] + [1, 1, 1, 1, 5])


def test_square_of_abs_is_smooth():
    assert owlad.hessian(lambda x: ((abs(TABLE.a * x) / 2) ** 2).sum())(0.0) == pytest.approx(TABLE.a @ TABLE.a / 2)


@pytest.mark.parametrize(
    ("source", "remedy"), [("(r - df.a[::-1]).sum()", "reindex_like"), ("r.rolling(2)", "NumPy's functions")]
)
def test_refusals(source, remedy):
    with pytest.raises(owlad.OwladError, match=remedy):
        owlad.grad(program(source))(X)
