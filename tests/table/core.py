"""Records for Owl's vocabulary and the NumPy spellings behind it."""

import numpy as np
import scipy.sparse
import scipy.special

import owlad
from owlad import maths as m
from tests.table import BINARY, UNARY, Record, same

POSITIVE, UNIT = (0.3, 2.0), (-0.8, 0.8)
ROWS, COLUMNS = np.array([2, 0, 2, -1]), np.array([1, 1, 1, 0])
MASK = np.array([[True, False, True], [False, False, True]])
SPARSE = scipy.sparse.csr_array(np.array([[1.0, 0, 2], [0, 0, 3]]))


def both(name, reference, samples=UNARY, **options):
    """Owl's name and NumPy's spelling together."""
    owl = getattr(m, name)
    return Record(name, lambda *x: (owl(*x), reference(*x)), lambda *x: (reference(*x),) * 2, samples, **options)


def assign(index):
    def f(a, value):
        a = a.copy()
        a[index] = value
        return a

    return f


def added(a, index, value):
    a = a.copy()
    np.add.at(a, index, value)
    return a


def overlapping_writes(a, b):
    y = np.zeros_like(a)
    y[:2] = a[1:] * b
    y[1:, 1] = b**2
    y[[0, 0], [2, 2]] = a[0, :2]
    return y


def indexed_by_value(a):
    y = a * 2
    y[np.argmax(a, axis=0), np.arange(4)] = a[np.argmin(a[:, 0])] ** 2
    y[y < 0] = 0.5
    return y, a[:, np.argmax(a[0])]


RECORDS = [
    both("neg", np.negative, complex=True),
    both("abs", np.abs, complex=True),
    both("signum", np.sign, complex=True),
    both("floor", np.floor, [(np.array([0.5, -1.4]),)]),
    both("ceil", np.ceil, [(np.array([0.5, -1.4]),)]),
    both("round", np.round, [(np.array([0.3, -1.7]),)]),
    both("sqr", np.square, complex=True),
    both("sqrt", np.sqrt, domain=POSITIVE, complex=True),
    both("cbrt", np.cbrt, domain=(-2, -0.3)),
    both("log", np.log, domain=POSITIVE, complex=True),
    both("log2", np.log2, domain=POSITIVE, complex=True),
    both("log10", np.log10, domain=POSITIVE, complex=True),
    both("exp", np.exp, complex=True),
    both("sin", np.sin, complex=True),
    both("cos", np.cos, complex=True),
    both("tan", np.tan, domain=UNIT, complex=True),
    both("sinh", np.sinh, complex=True),
    both("cosh", np.cosh, complex=True),
    both("tanh", np.tanh, complex=True),
    both("asin", np.arcsin, domain=UNIT, complex=True),
    both("acos", np.arccos, domain=UNIT, complex=True),
    both("atan", np.arctan, complex=True),
    both("asinh", np.arcsinh, complex=True),
    both("acosh", np.arccosh, domain=(1.3, 3), complex=True),
    both("atanh", np.arctanh, domain=UNIT, complex=True),
    both("sigmoid", scipy.special.expit),
    both("dawsn", scipy.special.dawsn, complex=True),
    both("relu", lambda a: np.maximum(a, 0)),
    both("softplus", lambda a: np.logaddexp(a, 0)),
    both("softsign", lambda a: a / (1 + abs(a))),
    both("add", np.add, BINARY, complex=True),
    both("sub", np.subtract, BINARY, complex=True),
    both("mul", np.multiply, BINARY, complex=True),
    both("div", np.divide, BINARY, domain=POSITIVE, complex=True),
    both("pow", np.power, BINARY, domain=POSITIVE, complex=True),
    both("atan2", np.arctan2, BINARY, domain=POSITIVE),
    both("min2", np.minimum, BINARY),
    both("max2", np.maximum, BINARY),
    both("dot", np.dot, [((2, 3), (3, 4)), ((3,), (3,)), ((), (2,)), ((2, 3), (4, 3, 2))], complex=True),
    both("kron", np.kron, [((2, 3), (3, 1)), ((2,), (2, 3))], complex=True),
    both("cross_entropy", lambda x, y: -np.sum(x * np.log(y)), [((2, 3), (2, 3))], domain=POSITIVE),
    both("clip_by_value", np.clip, [((2, 3), -0.7, 0.9)]),
    both("clip_by_l2norm", lambda a, c: a * np.minimum(1, c / np.sqrt(np.sum(a * a))), [((2, 3), 1.0), ((2,), 9.0)]),
    both("sum", np.sum, complex=True),
    both("mean", np.mean, complex=True),
    both("flatten", np.ravel),
    both("transpose", np.transpose),
    both("trace", np.trace, [((2, 3),), ((3, 2, 2),)], complex=True),
    both("diag", np.diag, [((2, 3),), ((3,),), ((4, 2),)]),
    both("triu", np.triu, [((2, 3),), ((2, 4, 3),)]),
    both("tril", np.tril, [((2, 3),), ((2, 4, 3),)]),
    same("branch cuts", lambda a: [f(a + 0j) for f in (np.arcsin, np.arccos, np.arccosh)], (np.array([1.5, -2.5]),)),
    same("trace off the diagonal", lambda a: [np.trace(a, k, 1, 2) for k in (-1, 2, 11)], ((2, 9, 10),)),
    Record("complex sigmoid", m.sigmoid, lambda a: 1 / (1 + np.exp(-a)), UNARY, complex=True),
    Record("complex softplus", m.softplus, lambda a: np.log1p(np.exp(a)), UNARY, complex=True),
    same("positive", lambda a: +a),
    same("reciprocal", np.reciprocal, domain=POSITIVE, complex=True),
    same("constant powers", lambda a: a**0 + a**1 + a**2 + a**3 + a ** np.arange(3, dtype=a.dtype), ((2, 3),)),
    same("fractional powers", lambda a: a**-1.5 + 2**a, domain=POSITIVE),
    same("float_power", np.float_power, *BINARY, domain=POSITIVE, single=False),
    same("hypot", np.hypot, *BINARY),
    same("exp2", np.exp2, complex=True),
    same("expm1", np.expm1, complex=True),
    same("log1p", np.log1p, domain=POSITIVE, complex=True),
    same("logaddexp", np.logaddexp, *BINARY),
    same("remainder", lambda a, b: (a % b, a // b), (np.array([2.5, -3.3]), np.array([1.1, 0.9]))),
    same("rounding", lambda a: a * (np.trunc(a) + np.round(a, 1)), (np.array([0.52, -1.41]),), single=False),
    same("comparisons", lambda a, b: a * ((a < b) | (a >= 1) ^ ~(a <= -1) & (a != b) | (a == b) | (a > 9)), *BINARY),
    same("logic", lambda a: a * np.logical_xor(np.logical_or(a > 0, a < -1), np.logical_and(a, np.logical_not(a)))),
    same("classes", lambda a: a * (np.isfinite(a) | np.isnan(a) | np.isinf(a)) * np.signbit(a)),
    same("any and all", lambda a: a * np.any(a > 0, axis=0) + a * np.all(a > -1, axis=1, keepdims=True), ((2, 3),)),
    same("where", lambda a, b: np.where(a > b, a * b, b), *BINARY),
    same("parts", lambda a: (a * (1 + 2j)).real * np.imag(a * a * 1j) * np.conj(a * 1j), complex=True),
    Record("cast", lambda a: m.cast(a, complex) ** 2, lambda a: a.astype(complex) ** 2, UNARY, single=False),
    Record("stop_gradient", lambda a: a + 0 * owlad.stop_gradient(a), lambda a: a, UNARY),
    same("sum over axes", lambda a: (a.sum((0, -1)), np.sum(a, 1, keepdims=True), a.mean(-1)), ((2, 3, 4),)),
    same("sum with where", lambda a: (np.sum(a, 0, where=MASK, initial=1), np.mean(a, 1, where=MASK)), ((2, 3),)),
    same("extrema", lambda a: (a.max(), np.min(a, 1), np.max(a, (0, 2), keepdims=True)), ((2, 3, 2),)),
    Record("log_sum_exp", lambda a: m.log_sum_exp(a, 1), lambda a: scipy.special.logsumexp(a, 1), [((2, 3),)]),
    Record("softmax", lambda a: m.softmax(a, 0), lambda a: scipy.special.softmax(a, 0), [((2, 3),)]),
    Record("l1norm", lambda a: m.l1norm(a, 1), lambda a: abs(a).sum(1), [((2, 3),)], complex=True),
    Record("l2norm", lambda a: m.l2norm(a, 0), lambda a: np.linalg.norm(a, axis=0), [((2, 3),), ((3,),)], complex=True),
    Record("l2norm_sqr", m.l2norm_sqr, lambda a: np.sum(abs(a) ** 2), UNARY, complex=True),
    same("reshape", lambda a: (a.reshape(3, -1), a.reshape((4, 3), order="F"), a.T.flatten()), ((2, 3, 2),)),
    same("axes", lambda a: (a.transpose(1, 2, 0), np.moveaxis(a, 0, -1), a.swapaxes(0, 2), a.mT), ((2, 3, 4),)),
    same("unit axes", lambda a: (np.expand_dims(a, (0, 2)), np.squeeze(a), np.broadcast_to(a, (2, 3, 4))), ((3, 1),)),
    Record("diagm", lambda v: m.diagm(v, -1), lambda v: np.diag(v, -1), [((3,),)]),
    same("diagonal", lambda a: (np.diagonal(a, 1, 2, 0), np.diag(a[0], -1), np.diag(a[0, 0], 2)), ((4, 3, 2),)),
    same("tile", lambda a: np.tile(a, (2, 1, 2)), *UNARY),
    same("repeat", lambda a: (np.repeat(a, 2, 1), np.repeat(a, [2, 0], 0), a.repeat(2)), ((2, 3),)),
    same("concatenate", lambda a, b: np.concatenate([a, np.ones((2, 1), a.dtype), b], -1), ((2, 3), (2, 2))),
    same("stack", lambda a, b: np.stack([a, b, a], -1), ((2, 3), (2, 3)), ((), ())),
    same("split", lambda a: np.split(a, [1, 3], 1) + np.array_split(a, 2), ((3, 4),)),
    same("slices", lambda a: (a[1], a[::-1, 1:], a[..., None, 0], a[-1, 2]), ((3, 4),), complex=True),
    same("fancy", lambda a: (a[ROWS], a[ROWS, :, COLUMNS], a[:, ROWS, 1], a[1, :, ROWS[:, None] % 2]), ((3, 4, 2),)),
    same("mask", lambda a: (a[MASK], a[:, MASK[0]], a[a > 0].sum()), (np.array([[1.0, -1, 2], [-2, 0.5, 1]]),)),
    same("assign slice", assign(np.s_[1:, ::2]), ((3, 4), (2,)), ((3, 4), ()), complex=True),
    same("assign repeats", assign((ROWS, slice(None), COLUMNS)), ((3, 2, 2), (4, 2))),
    same("assign mask", assign(MASK), ((2, 3), (3,))),
    same("overlapping writes", overlapping_writes, ((3, 3), ())),
    same("indices from values", indexed_by_value, ((3, 4),)),
    Record("set_slice", lambda a, v: m.set_slice(a, np.s_[1:], v), assign(np.s_[1:]), [((3, 2), (2,))]),
    Record("add_row", lambda a, v: m.add_row(a, ROWS, v), lambda a, v: added(a, ROWS, v), [((3, 2), (2,))]),
    Record("get_item", lambda a: m.get_item(a, (1, 0)) * m.get_row(a, 0), lambda a: a[1, 0] * a[0], [((3, 2),)]),
    Record("rows", lambda a: m.of_rows(m.to_rows(a)[::-1]), lambda a: a[::-1], [((3, 2),)]),
    Record("arrays", lambda a: m.of_arrays(m.to_arrays(a)[1:]), lambda a: a[1:], [((3, 2),)]),
    Record(
        "map_by_row", lambda a: m.map_by_row(lambda r: r * r.sum(), a), lambda a: a * a.sum(1)[:, None], [((3, 2),)]
    ),
    Record("init_2d", lambda v: m.init_2d(2, 3, lambda i, j: v[i] * v[j]), lambda v: np.outer(v[:2], v), [((3,),)]),
    same("packing", lambda k, c: np.array([[0, 1], [-k / c, -c]]) * k, ((), ()), domain=POSITIVE, single=False),
    same(
        "matmul",
        np.matmul,
        *[((2, 3), (3, 4)), ((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 4, 3), (3,)), ((3,), (2, 3, 4))],
        *[((2, 4, 3), (3, 2)), ((4, 3), (2, 3, 2)), ((2, 1, 4, 3), (3, 3, 2))],
        complex=True,
    ),
    same("sparse product", lambda a: (SPARSE @ a**2, a.T @ SPARSE.T), ((3, 2),), ((3,),), single=False, complex=True),
    same("tensordot", lambda a, b: (np.tensordot(a, b, ([0, 2], [1, 0])), np.outer(a, b)), ((2, 3, 4), (4, 2))),
    Record(
        "checkpoint",
        lambda a, b: owlad.checkpoint(lambda x: (np.sin(x * b), x.sum()))(a * a),
        lambda a, b: (np.sin(a * a * b), np.sum(a * a)),
        [((2, 3), (3,))],
    ),
    Record(
        "holomorphic jacobian",
        lambda a: owlad.jacobian(np.exp)(a * (1 + 1j)),
        lambda a: np.diag(np.exp(a * (1 + 1j))),
        [((2,),)],
        order=2,
    ),
]
