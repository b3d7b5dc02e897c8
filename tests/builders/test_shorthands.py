"""`elementwise` and `linear`: an op from one rule."""

import math

import numpy as np
import pytest
import scipy.special

import owlad
from owlad.builders import elementwise, linear
from owlad.errors import ArgumentTypeError, UnsupportedError
from tests.builders.closed_forms import LARGE, X, check_entrywise, close, exponential


def exp_of_sum(count, extras=0):
    """exp(Σ (i + 1)·aᵢ) of `count` inputs, times the extras."""

    def ff(*args):
        return np.vectorize(math.exp)(sum(i * a for i, a in enumerate(args[:count], 1))) * math.prod(args[count:])

    def rule(i):
        def df(cp, *args):
            operands = args[: i + 1] + args[i + 2 :]  # The tangent follows its own operand.
            return (i + 1) * op(*operands) * args[i + 1] if count == 1 else (i + 1) * cp * args[i + 1]

        return df

    op = elementwise("exp_of_sum", ff, *map(rule, range(count)), extras=extras)
    return op


@pytest.mark.parametrize("extras", [0, 1, 2])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_elementwise(count, extras):
    op, factors = exp_of_sum(count, extras), [3.0, X[0]][:extras]
    expected = exponential(count * (count + 1) / 8, math.prod(factors))
    check_entrywise(lambda x: op(*[x / 4] * count, *factors), expected)


def test_elementwise_sums_an_adjoint_over_the_axes_that_were_broadcast():
    op, row, column = exp_of_sum(3), X[0], X[:, :1]
    value = np.exp(row + 2 * column + 1.5)
    gradients = owlad.grad(lambda *inputs: np.sum(op(*inputs)), argnums=(0, 1, 2))(row, column, 0.5)
    close(gradients[0], value.sum(axis=0))
    close(gradients[1], 2 * value.sum(axis=1, keepdims=True))
    close(gradients[2], 3 * value.sum())


def test_elementwise_counts_its_operands():
    with pytest.raises(ArgumentTypeError, match="exp_of_sum takes 3 operand"):
        exp_of_sum(3)(1.0, 2.0)


def test_an_operand_whose_rule_is_none_cannot_be_differentiated():
    bessel = elementwise("bessel", scipy.special.iv, None, lambda cp, n, x, t: t * (bessel(n + 1, x) + n / x * cp))
    close(owlad.grad(lambda x: bessel(2, x))(0.7), scipy.special.ivp(2, 0.7))
    close(owlad.diff(lambda x: bessel(2, x), 3)(0.7), scipy.special.ivp(2, 0.7, 3))
    for transform in (owlad.grad, owlad.diff):
        with pytest.raises(UnsupportedError, match="bessel has no derivative in its argument 0"):
            transform(lambda n: bessel(n, 0.7))(2.0)


def test_an_elementwise_op_need_not_be_analytic():
    op = elementwise(
        "turn", lambda z: z * np.conj(z) ** 2, lambda cp, z, t: np.conj(z) * (np.conj(z) * t + 2 * z * np.conj(t))
    )
    z, u = X + 1j * X[::-1], X[::-1] - 2j * X
    close(owlad.vjp(op, z)[1](u)[0], z**2 * u + 2 * np.abs(z) ** 2 * np.conj(u))


def test_an_untaken_branch_of_an_elementwise_op_gives_no_nan():
    op = elementwise("root", np.sqrt, lambda cp, ap, at: at / (2 * cp))
    close(owlad.grad(lambda x: np.sum(np.where(x > 0, op(x), 0)))(np.array([0.0, 4.0])), [0, 0.25])


def running_sum():
    op = linear(
        "running_sum",
        lambda a: np.cumsum(np.asarray(a), axis=-1),
        lambda ap, cp, ca: op(ca[..., ::-1])[..., ::-1],
        cores=(1,),
    )
    return op


@pytest.mark.parametrize("x", [X, LARGE[:300]], ids=["small", "large"])
def test_linear(x):
    op = running_sum()
    check_entrywise(lambda x: np.diff(op(np.exp(x) / 100), prepend=0), exponential(1, 0.01), x)


@pytest.mark.parametrize("dr", [lambda ap, cp, ca, weights: ca * weights, None], ids=["given", "derived"])
@pytest.mark.parametrize("x", [X, LARGE[:300]], ids=["small", "large"])
def test_a_linear_op_may_read_an_extra_of_floats(dr, x):
    op = linear("weigh", lambda a, weights: a * weights, dr, extras=1, pointwise=True)
    check_entrywise(lambda y: op(np.exp(y), x), exponential(1, x), x)

    def refills(y):
        weights = x.copy()
        result = op(y, weights)
        weights[...] = 5
        return np.sum(result)

    close(owlad.grad(refills)(x), x)
