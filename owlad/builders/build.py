"""The builders. Each brings one shape of spec to the general form, and returns the op."""

from collections.abc import Sequence
from typing import Any, cast

from owlad.arrays.conversion import SCALARS, pack
from owlad.arrays.handles import Handle, hold
from owlad.builders.rule_checks import constants, screen
from owlad.core.broadcasting import filled
from owlad.core.effects import journalled
from owlad.core.level import bind
from owlad.core.spec import BUILTIN, Op, Spec
from owlad.errors import ArgumentTypeError
from owlad.modes.batch import over_leading_axes
from owlad.tracing.registry import Function, Value


def build_op(
    label: str,
    ff: Function,
    push: Function | None = None,
    pull: Function | None = None,
    *,
    cores: Sequence[int] | None = None,
    arity: int | None = None,
    **marks: Any,
) -> Op:
    """Build an op from the general form; without rules, an op that has no derivative.

    `marks` are the attributes of `Spec`. `cores` says that `ff` broadcasts over all but that many
    trailing axes of each operand, which gives the op its batch rule.
    """
    spec = Spec(label, ff, push, pull, **marks)
    if spec.effect:
        spec.ff = journalled(ff)
    if cores is not None:
        spec.batch = over_leading_axes(spec, cores)
    if spec.builtin:
        assert BUILTIN.setdefault(label, spec) is spec, f"two ops are labelled {label}"

    def op(*args: Value, **kw: Any) -> Value:
        if not spec.builtin:
            kw = constants(label, kw)
            if arity is not None and len(args) != arity:
                raise ArgumentTypeError(
                    f"{label} takes {arity} operand(s), not {len(args)}. Pass constants by keyword."
                )
        values, held = list(args), False
        for i, x in enumerate(args):
            if type(x) not in SCALARS:
                x = values[i] = pack(x)
                if isinstance(x, Handle):
                    values[i], held = x.primal, True
        out = bind(spec, values, kw)
        return hold(out) if held else out

    return attach(spec, op)


def attach(spec: Spec, function: Function) -> Op:
    """Make `function` the op of `spec`."""
    function.__name__ = function.__qualname__ = spec.label
    function.__doc__ = f"The op `{spec.label}`, in every mode and at every order."
    spec.op = cast(Op, function)
    spec.op.spec = spec
    return spec.op


def _build(
    label: str, rules: dict[str, Any], push: Function, pull: Function, several: bool = False, **marks: Any
) -> Op:
    given = {name: rule for name, rule in rules.items() if rule is not None or name not in ("df_dab", "dr_ab")}
    for name, rule in given.items():
        if not callable(rule):
            raise ArgumentTypeError(f"{label}: `{name}` must be a function, not {type(rule).__name__}.")
    modules = [getattr(rule, "__module__", None) or "" for name, rule in given.items() if name != "ff"]
    marks.setdefault("builtin", all(module.startswith("owlad.") for module in modules))
    op = build_op(str(label), rules["ff"], push, pull, **marks)
    vars(op.spec).update(rules, ff=op.spec.ff)
    if not op.spec.builtin:
        screen(op.spec, several)
    return op


def build_siso(label: str, ff: Function, df: Function, dr: Function, **marks: Any) -> Op:
    """Build an op with a single input and a single output.

    Parameters
    ----------
    label
        The op's name, in errors, graphs and explanations.
    ff : ``ff(a)``
        The value, computed on plain arrays by any means.
    df : ``df(cp, ap, at)``
        The output's tangent, from the primals of output and input and the input's tangent.
    dr : ``dr(ap, cp, ca)``
        The input's adjoint, from the output's adjoint `ca`.
    **marks
        Optional facts that make the op faster, such as `batch` or `linear`: see `Spec`.

    Notes
    -----
    Rules are written in plain NumPy, and are themselves traced at higher orders. Keywords given
    to the op are constants, and are passed on to all three functions.

    Examples
    --------
    >>> import numpy as np, owlad
    >>> cube = build_siso(
    ...     "cube",
    ...     ff=lambda a: a**3,
    ...     df=lambda cp, ap, at: 3 * ap**2 * at,
    ...     dr=lambda ap, cp, ca: 3 * ap**2 * ca,
    ... )
    >>> print(owlad.grad(cube)(2.0), owlad.diff(cube, 3)(2.0))
    12.0 6.0
    """
    return _build_single(label, ff, df, dr, False, marks)


def build_siao(label: str, ff: Function, df: Function, dr: Function, **marks: Any) -> Op:
    """Build an op with a single input and a tuple of outputs.

    As `build_siso`, but `ff` and `df` return tuples, and `cp` and `ca` are tuples. An output that
    was not used has a zero adjoint.

    Examples
    --------
    >>> import numpy as np, owlad
    >>> sincos = build_siao(
    ...     "sincos",
    ...     ff=lambda a: (np.sin(a), np.cos(a)),
    ...     df=lambda cp, ap, at: (cp[1] * at, -cp[0] * at),
    ...     dr=lambda ap, cp, ca: cp[1] * ca[0] - cp[0] * ca[1],
    ... )
    >>> print(owlad.grad(lambda x: sincos(x)[0])(0.0))
    1.0
    """
    return _build_single(label, ff, df, dr, True, marks)


def _build_single(label: str, ff: Function, df: Function, dr: Function, several: bool, marks: dict[str, Any]) -> Op:
    def push(idxs: Any, cp: Value, args: Any, tangents: Any, /, **kw: Any) -> Value:
        return df(cp, args[0], tangents[0], **kw)

    def pull(idxs: Any, args: Any, cp: Value, ca: Value, /, **kw: Any) -> Any:
        return (dr(args[0], cp, ca, **kw),)

    return _build(label, {"ff": ff, "df": df, "dr": dr}, push, pull, several, arity=1, **marks)


def build_piso(
    label: str,
    ff: Function,
    df_da: Function,
    df_db: Function,
    dr_a: Function,
    dr_b: Function,
    df_dab: Function | None = None,
    dr_ab: Function | None = None,
    **marks: Any,
) -> Op:
    """Build an op with a pair of inputs and a single output.

    Parameters
    ----------
    ff : ``ff(a, b)``
    df_da, df_db : ``df_da(cp, ap, at, bp)``, ``df_db(cp, ap, bp, bt)``
        The output's tangent when only one input is traced.
    dr_a, dr_b : ``dr_a(ap, bp, cp, ca)``
        Each input's adjoint. Broadcast axes are summed for you.
    df_dab, dr_ab : ``df_dab(cp, ap, at, bp, bt)``, ``dr_ab(ap, bp, cp, ca)``, optional
        Both at once, where they share work. If the forward rules call the op itself, give a
        `df_dab` that calls it once, or Taylor mode takes exponential time.

    Examples
    --------
    >>> import owlad
    >>> times = build_piso(
    ...     "times",
    ...     ff=lambda a, b: a * b,
    ...     df_da=lambda cp, ap, at, bp: at * bp,
    ...     df_db=lambda cp, ap, bp, bt: ap * bt,
    ...     dr_a=lambda ap, bp, cp, ca: ca * bp,
    ...     dr_b=lambda ap, bp, cp, ca: ca * ap,
    ... )
    >>> print(owlad.grad(lambda x: times(x, x))(3.0))
    6.0
    """

    def push(idxs: Any, cp: Value, args: Any, tangents: Any, /, **kw: Any) -> Value:
        (ap, bp), (at, bt) = args, tangents
        if bt is None:
            return df_da(cp, ap, at, bp, **kw)
        if at is None:
            return df_db(cp, ap, bp, bt, **kw)
        if df_dab is not None:
            return df_dab(cp, ap, at, bp, bt, **kw)
        return pack(df_da(cp, ap, at, bp, **kw)) + pack(df_db(cp, ap, bp, bt, **kw))

    def pull(idxs: Any, args: Any, cp: Value, ca: Value, /, **kw: Any) -> Any:
        if dr_ab is not None and len(idxs) == 2:
            return dr_ab(*args, cp, ca, **kw)
        return [(dr_a, dr_b)[i](*args, cp, ca, **kw) for i in idxs]

    rules = {"ff": ff, "df_da": df_da, "df_db": df_db, "dr_a": dr_a, "dr_b": dr_b, "df_dab": df_dab, "dr_ab": dr_ab}
    return _build(label, rules, push, pull, arity=2, **marks)


def build_aiso(label: str, ff: Function, df: Function, dr: Function, **marks: Any) -> Op:
    """Build an op with any number of inputs and a single output.

    Parameters
    ----------
    ff : ``ff(*inputs)``
    df : ``df(idxs, cp, inputs, tangents)``
        The output's tangent. `idxs` are the positions of the traced inputs. `tangents` lines up
        with `inputs`, and is zero at the other positions.
    dr : ``dr(idxs, inputs, cp, ca)``
        One adjoint for each of `idxs`.

    Examples
    --------
    >>> import owlad
    >>> total = build_aiso(
    ...     "total",
    ...     ff=lambda *inputs: sum(inputs),
    ...     df=lambda idxs, cp, inputs, tangents: sum(tangents[i] for i in idxs),
    ...     dr=lambda idxs, inputs, cp, ca: [ca for i in idxs],
    ... )
    >>> print(owlad.grad(lambda x: total(x, 1.0, x))(3.0))
    2.0
    """

    def push(idxs: Any, cp: Value, args: Any, tangents: Any, /, **kw: Any) -> Value:
        return df(idxs, cp, args, filled(args, tangents), **kw)

    return _build(label, {"ff": ff, "df": df, "dr": dr}, push, dr, **marks)
