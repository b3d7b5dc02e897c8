"""Put an improper transfer function, such as a PID controller, after a system in state space.

The controller is a polynomial plus a proper rest. The powers of s in the polynomial become further outputs of the
system, since s·y = CAx + CBu wherever the input does not reach y directly. What remains is proper.
"""

import numpy as np

from owlad.control.arguments import block, every_item
from owlad.control.lti import blocks
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.coincidences import while_zero
from owlad.control.lti.factors import Grid, Polynomial, Ratio, constant, expanded
from owlad.control.lti.plans import States
from owlad.control.lti.realisation import realise, require_finite_poles
from owlad.core.broadcasting import cast
from owlad.core.spec import Value


def with_derivatives(name: str, system: Matrices, entries: Grid, discrete: bool) -> tuple[Matrices, Matrices] | None:
    """The system with derivatives after its own outputs, and a proper controller that takes all of those.

    The result is None if the product is improper. In discrete time, the powers are of z − 1.
    """
    A, B, C, D = system
    rests = []
    gains: dict[tuple[int, int, int], Value] = {}
    for i, row in enumerate(entries):
        divided = [_divided(name, entry, int(discrete)) for entry in row]
        rests.append(tuple(rest for _, rest in divided))
        gains |= {(i, j, k): gain for j, (whole, _) in enumerate(divided) for k, gain in enumerate(whole)}
    outputs = {(j, 0): (C[[j]], D[[j]]) for j in range(len(C))}
    for j in range(len(C)):
        order = max((k for _, column, k in gains if column == j), default=0)
        if (
            found := _derivatives(name, (A - discrete * np.eye(len(A), dtype=A.dtype), B, *outputs[j, 0]), order)
        ) is None:
            return None
        outputs |= {(j, k): pair for k, pair in enumerate(found, 1)}
    zero = np.zeros((), A.dtype)
    direct = np.stack([np.stack([gains.get((i, *key), zero) for key in outputs]) for i in range(len(entries))])
    a, b, c, d = (cast(x, A.dtype) for x in realise(name, tuple(rests), discrete, States.JOINED))
    widen = np.eye(len(C), len(outputs), dtype=A.dtype)
    extended = A, B, block([[C] for C, _ in outputs.values()]), block([[D] for _, D in outputs.values()])
    return extended, (a, b @ widen, c, d @ widen + cast(direct, A.dtype))


def _divided(name: str, entry: Ratio, origin: int) -> tuple[list[Value], Ratio]:
    """The polynomial part of an entry, lowest power first, and the proper rest."""
    if entry.excess <= 0:
        return [], entry
    require_finite_poles(name, entry)
    num, den, whole = expanded(entry.num, origin), expanded(entry.den, origin), []
    while len(num) >= len(den):
        whole.append(num[0] / den[0])
        num = num[1:] - whole[-1] * np.concatenate([den[1:], np.zeros(len(num) - len(den), den.dtype)])
    rest = Ratio((Polynomial(num, origin or None),), entry.den) if len(num) else constant(np.zeros((), num.dtype))
    return whole[::-1], rest


def _derivatives(name: str, system: Matrices, order: int) -> list[tuple[Value, Value]] | None:
    """C and D of the first derivatives of one output, or None if the input reaches it too soon."""
    A, B, C, D = system
    weights = np.random.default_rng(0).uniform(1, 2, len(A)).astype(A.dtype)
    size, bound, terms, found = np.abs(C), 0, np.zeros(0, A.dtype), []
    message = (
        f"{name}: the product with an improper transfer function is proper only for these values of the "
        "parameters, so it has no derivative. Filter the controller's derivative, as in s / (τs + 1)."
    )
    for _ in range(order):
        if not np.all(every_item(np.all(np.abs(D) <= 100 * np.finfo(A.dtype).eps * bound))):
            return None
        C = while_zero(C, D, terms, message)
        C, D, terms = C @ A, blocks.times(C, B), (C * weights) @ B
        size, bound = size @ np.abs(A), size @ np.abs(B)
        found.append((C, D))
    return found
