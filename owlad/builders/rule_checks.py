"""Check each call of a user's `ff`, `df` and `dr`, so that a mistake in one is an error, not a wrong number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, read_only, value_of
from owlad.core.broadcasting import dtype_of, is_complex, is_inexact, result_dtype, shape_of
from owlad.core.level import OPEN_LEVELS, closure_error
from owlad.core.spec import Spec, Value
from owlad.errors import RuleError, TracingError
from owlad.tracing.constants.copies import frozen
from owlad.tracing.traced import Traced

Shape = tuple[int, ...]

_UNREAD = "a rule read a value that the op's `reads` or `linear` mark leaves out. Mend the mark."
_WROTE = "a rule wrote into its argument, which others share. Write to a copy."
_MISTAKES = {"read-only": _WROTE, "'Blank'": _UNREAD, "A reverse rule read": _UNREAD}  # Keyed by the error's text.


def add_checks(spec: Spec, several: bool | None, constant: bool) -> None:
    """Wrap the functions of `spec` in checks. The other arguments are as in `make_op`."""
    label, ff, push, pull = spec.label, spec.ff, spec.push, spec.pull

    def checked_ff(*args: Value, **kw: Any) -> Value:
        out = _run(label, ff, *args, **kw)
        if several and not isinstance(out, (tuple, list)):
            raise RuleError(f"{label}: ff must return a tuple of outputs. For one output, use build_siso.")
        if several is False and isinstance(out, tuple):
            raise RuleError(f"{label}: ff returned a tuple. For several outputs, use build_siao.")
        is_tuple = several or isinstance(out, tuple)
        given = out if is_tuple else [out]
        outs = [_number(label, "ff", x) for x in given]
        if any(isinstance(x, Traced) for x in outs):
            raise closure_error(label)
        # The result may be an operand, or a buffer that ff will fill again.
        outs = [x.copy() if type(x) is np.ndarray else x for x in outs]
        if push is not None and (floats := [x for x in args if is_inexact(x)]):
            # Give the inputs' precision to Python scalars, and to all-integer results, which would have no derivative.
            precision, none_inexact = np.finfo(result_dtype(*floats)).dtype, not any(map(is_inexact, outs))
            weak = [none_inexact or type(x) in (float, complex) for x in given]
            outs = [
                x.astype(np.result_type(precision, 1j if is_complex(x) else 0)) if w else x
                for x, w in zip(outs, weak, strict=True)
            ]
        return tuple(outs) if is_tuple else outs[0]

    def check_inputs(idxs: Sequence[int], args: Any, cp: Value) -> None:
        if push is None and any(map(is_inexact, cp if isinstance(cp, tuple) else [cp])):
            raise RuleError(f"{label} has no rules. Give it df or dr; or constant=True, if its derivative is zero.")
        if idxs[-1] >= len(args[: spec.first_extra]):
            raise RuleError(f"{label}: operand {idxs[-1]} is an extra, and cannot be differentiated. Make it an input.")

    def checked_push(idxs: Sequence[int], cp: Value, args: Any, tangents: Any, /, **kw: Any) -> Value:
        check_inputs(idxs, args, cp)
        if push is None:
            return (None,) * len(cp) if isinstance(cp, tuple) else None
        ct = _run(label, push, idxs, cp, args, tangents, **kw)
        operands = [shape_of(args[i]) for i in idxs] if _is_broadcast(cp, args, kw) else []
        if not isinstance(cp, tuple):
            return _tangent(label, ct, cp, operands)
        if not isinstance(ct, (tuple, list)) or len(ct) != len(cp):
            raise RuleError(f"{label}: df must return a tuple of {len(cp)} tangents, one for each output.")
        return tuple(_tangent(label, t, c, operands) for t, c in zip(ct, cp, strict=True))

    def checked_pull(idxs: Sequence[int], args: Any, cp: Value, ca: Value, /, **kw: Any) -> list[Value]:
        check_inputs(idxs, args, cp)
        terms = _run(label, pull, idxs, args, cp, ca, **kw)
        if not isinstance(terms, (tuple, list)) or len(terms) != len(idxs):
            raise RuleError(f"{label}: dr must return a tuple of {len(idxs)} adjoints, one for each traced input.")
        others = [shape_of(x) for x in (*args, *kw.values())]
        return [_adjoint(label, term, shape_of(args[i]), others) for i, term in zip(idxs, terms, strict=True)]

    checked_ff.__wrapped__ = ff  # type: ignore[attr-defined]
    spec.ff = checked_ff
    if push is not None or not constant:
        spec.push, spec.pull = checked_push, checked_pull


def constants(label: str, kw: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a call, checked to be untraced, and with arrays copied."""
    checked = dict(kw)
    for name, x in kw.items():
        if holds_traced(list(x.values()) if type(x) is dict else x):
            x = None if type(x) is dict else value_of(x)
            if x is None or isinstance(x, Traced):
                raise TracingError(
                    f"{label}: the keyword `{name}` is traced, but keywords are constants. "
                    "Make it an operand, with build_piso or build_aiso."
                )
        checked[name] = frozen(x)
    return checked


def _run(label: str, function: Any, /, *args: Any, **kw: Any) -> Any:
    token = OPEN_LEVELS.set(())
    try:
        return function(*read_only(args), **kw)
    except (ValueError, TypeError, AttributeError) as error:
        if mistakes := [text for sign, text in _MISTAKES.items() if sign in str(error)]:
            raise RuleError(f"{label}: {mistakes[0]}") from error
        raise
    finally:
        OPEN_LEVELS.reset(token)


def _number(label: str, rule: str, x: Any) -> Value:
    x = value_of(x)
    if dtype_of(x).kind not in "biufc":
        raise RuleError(f"{label}: {rule} returned {x!r:.60}, where an array or a number was expected.")
    return x if hasattr(x, "dtype") else np.asarray(x)[()]


def _broadcasts(small: Shape, large: Shape) -> bool:
    return len(small) <= len(large) and all(n in (1, m) for n, m in zip(small[::-1], large[::-1], strict=False))


def _is_broadcast(cp: Value, args: Any, kw: dict[str, Any]) -> bool:
    """Whether the output has the shape of the operands broadcast together, as an elementwise op's has."""
    shapes = [shape_of(x) for x in (*args, *kw.values())]
    return all(_broadcasts(shape, shape_of(cp)) for shape in shapes) and np.broadcast_shapes(*shapes) == shape_of(cp)


def _tangent(label: str, ct: Any, cp: Value, operands: list[Shape]) -> Value:
    if not is_inexact(cp):
        return None
    ct = _number(label, "df", ct)
    # A tangent may lack only the axes along which its operand is broadcast.
    if ct.shape != cp.shape and not (
        _broadcasts(ct.shape, cp.shape) and any(_broadcasts(s, ct.shape) for s in operands)
    ):
        raise RuleError(
            f"{label}: df returned shape {ct.shape}, but the output has shape {cp.shape}. "
            "A tangent must have the shape of its primal."
        )
    return ct


def _adjoint(label: str, term: Any, shape: Shape, others: list[Shape]) -> Value:
    term = _number(label, "dr", term)
    # An adjoint may have only those extra axes along which its operand was broadcast.
    explained = all(
        n == 1 or any(other[-i:][:1] == (n,) and len(other) >= i for other in others)
        for i, n in enumerate(term.shape[::-1], 1)
    )
    if term.shape != shape and not (
        _broadcasts(shape, term.shape) and explained and term.ndim <= max(map(len, others))
    ):
        raise RuleError(
            f"{label}: dr returned shape {term.shape}, but the input has shape {shape}. "
            "An adjoint must have the shape of its primal."
        )
    return read_only(term)  # It may be a buffer of the user's.
