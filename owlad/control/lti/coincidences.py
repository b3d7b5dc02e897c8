"""Tell a zero that stays zero from one that is a coincidence.

Some results hold only while a quantity vanishes: D in the H2 norm, or the residue of a pole that cancels. If it
vanishes at this point alone, the result jumps here. A reverse rule cannot see whether its operand really depends on the
inputs, so the question is put to each level in advance.
"""

from collections.abc import Iterator
from contextvars import copy_context

import numpy as np

from owlad.control.arguments import in_loop, possibly
from owlad.control.derivative_checks import doubtful
from owlad.core.level import live
from owlad.core.spec import Value
from owlad.maths.ops.comparisons import detach
from owlad.modes.forward import DF
from owlad.modes.masked_adjoints import dense
from owlad.modes.reverse import DR, INPUT
from owlad.modes.taylor import Series
from owlad.tracing.orders import has_derivatives
from owlad.tracing.traced import Traced


def while_zero(result: Value, residual: Value, reference: Value, message: str, where: Value = True) -> Value:
    """`result`, whose derivative is NaN, with a warning, unless that of `residual` is zero.

    `reference` has the size of the terms that cancel in `residual`, and so says what is rounding. The check is
    made only if `where` is set.
    """
    if not isinstance(residual, Traced) or not residual.size or not has_derivatives(residual):
        return result
    residual, reference = _flat(residual), _flat(reference)
    total = np.sum(residual)
    if in_loop(residual):
        total = doubtful(total, where, f"{message} (Inside a compiled loop, it cannot be checked.)")
    elif _moves(np.concatenate([residual, reference]), len(residual)):
        total = doubtful(total, where, message, undefined=True)
    else:
        return result
    return result + (total - detach(total))


def _flat(x: Value) -> Value:
    x = np.reshape(x, -1)
    return np.concatenate([x.real, x.imag]) if x.dtype.kind == "c" else x


def _moves(both: Value, count: int) -> bool:
    """Whether any level gives the first `count` entries a slope that is more than the rounding of the others'."""
    eps = np.finfo(both.dtype).eps
    while isinstance(both := live(both), Traced):
        for slope, typical in _slopes(both, count):
            noise = eps**0.45 * _size(typical) + eps**0.7 * _size(both.primal[..., count:])
            if possibly(_size(slope) > noise):
                return True
        both = both.primal
    return False


def _size(x: Value) -> Value:
    return np.max(np.abs(detach(x))) if np.size(x) else 0


def _slopes(both: Traced, count: int) -> Iterator[tuple[Value, Value]]:
    """The derivatives of the two parts, as the innermost level has them."""
    if isinstance(both, (DF, Series)):
        terms = [both.tangent] if isinstance(both, DF) else both.terms[1:]
        yield from ((term[..., :count], term[..., count:]) for term in terms if term is not None)
    elif isinstance(both, DR):
        weights = np.random.default_rng(0).uniform(1, 2, both.shape).astype(both.dtype)
        first = np.arange(both.shape[-1]) < count
        slopes = copy_context().run(_input_adjoints, both, weights * first)
        if any(possibly(_size(slope) > 0) for slope in slopes.values()):
            typical = copy_context().run(_input_adjoints, both, weights * ~first)
            yield from ((slope, typical.get(node, 0)) for node, slope in slopes.items())


def _input_adjoints(x: DR, seed: Value) -> dict[int, Value]:
    """Sweep the steps that led to `x`, in a context of its own. The tape is still open, and stays as it is."""
    steps, adjoints, inputs = x.level.steps, {x.node: seed}, {}
    for node in range(x.node, -1, -1):
        if (ca := adjoints.pop(node, None)) is None:
            continue
        if steps.specs[node] is INPUT:
            inputs[node] = dense(ca)
            continue
        for parent, term in steps.rules[node](steps, node, ca):
            adjoints[parent] = adjoints.pop(parent) + term if parent in adjoints else term
    return inputs
