"""The builders. Each converts the rules for one shape of op to a spec's `push` and `pull`, and returns the op."""

from typing import Any

from owlad.arrays.conversion import pack
from owlad.builders.make_op import make_op
from owlad.builders.signatures import BothDf, Df, Dr, ManyDf, ManyDr, PairDf, PairDr
from owlad.core.broadcasting import filled
from owlad.core.spec import Function, Op, Value, Values


def build_siso(label: str, ff: Function, df: Df | None, dr: Dr | None, **marks: Any) -> Op:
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
        Optional facts about the op, such as ``pointwise=True`` or its C expression `c`.

    Notes
    -----
    Rules are written in plain NumPy, and are themselves traced at higher orders. Keywords given
    to the op are constants, and are passed on to all three functions. In every builder, either
    rule may be None: it is then derived by transposing the other.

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
    return _build_single(label, ff, df, dr, several=False, **marks)


def build_siao(label: str, ff: Function, df: Df | None, dr: Dr | None, **marks: Any) -> Op:
    """Build an op with a single input and a tuple of outputs.

    As `build_siso`, but `ff` and `df` return tuples, and `cp` and `ca` are tuples. An output that
    was not used has a zero adjoint; or None, with the mark ``zeros=False``.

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
    return _build_single(label, ff, df, dr, several=True, **marks)


def _build_single(label: str, ff: Function, df: Any, dr: Any, **marks: Any) -> Op:
    def push(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        return df(cp, args[0], tangents[0], *args[1:], **kw)

    def pull(idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        return (dr(args[0], cp, ca, *args[1:], **kw),)

    return make_op(label, ff, push, pull, {"df": df, "dr": dr}, arity=1, **marks)


def build_piso(
    label: str,
    ff: Function,
    df_da: PairDf | None,
    df_db: PairDf | None,
    dr_a: PairDr | None,
    dr_b: PairDr | None,
    df_dab: BothDf | None = None,
    dr_ab: PairDr | None = None,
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
    rules: Any = dict(df_da=df_da, df_db=df_db, dr_a=dr_a, dr_b=dr_b, df_dab=df_dab, dr_ab=dr_ab)

    def push(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        (ap, bp, *extras), at, bt = args, tangents[0], tangents[1]
        if at is not None and bt is not None and df_dab is not None:
            return df_dab(cp, ap, at, bp, bt, *extras, **kw)
        if bt is None:
            return rules["df_da"](cp, ap, at, bp, *extras, **kw)
        if at is None:
            return rules["df_db"](cp, ap, bp, bt, *extras, **kw)
        return pack(rules["df_da"](cp, ap, at, bp, *extras, **kw)) + pack(rules["df_db"](cp, ap, bp, bt, *extras, **kw))

    def pull(idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        ap, bp, *extras = args
        if dr_ab is not None and len(idxs) == 2:
            return dr_ab(ap, bp, cp, ca, *extras, **kw)
        return [rules["dr_b" if i else "dr_a"](ap, bp, cp, ca, *extras, **kw) for i in idxs]

    return make_op(label, ff, push, pull, rules, arity=2, several=False, **marks)


def build_aiso(label: str, ff: Function, df: ManyDf | None, dr: ManyDr | None, **marks: Any) -> Op:
    """Build an op with any number of inputs and a single output.

    Parameters
    ----------
    ff : ``ff(*inputs)``
    df : ``df(idxs, cp, inputs, tangents)``
        The output's tangent. `idxs` are the positions of the traced inputs. `tangents` lines up
        with `inputs`, and is zero at the other positions; or None, with the mark ``zeros=False``.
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
    return _build_many(label, ff, df, dr, several=False, **marks)


def build_op(label: str, ff: Function, df: ManyDf | None = None, dr: ManyDr | None = None, **marks: Any) -> Op:
    """Build an op with any number of inputs and of outputs.

    As `build_aiso`, but `ff` may return a tuple. Then so does `df`, and `cp` and `ca` are tuples. With
    neither rule, the op has no derivative, like an index. If it gives floats, say so with ``constant=True``.

    Examples
    --------
    >>> import owlad
    >>> sum_and_product = build_op(
    ...     "sum_and_product",
    ...     ff=lambda a, b: (a + b, a * b),
    ...     df=lambda idxs, cp, inputs, t: (t[0] + t[1], t[0] * inputs[1] + inputs[0] * t[1]),
    ... )
    >>> print(owlad.grad(lambda x: sum(sum_and_product(x, 2.0)))(5.0))
    3.0
    """
    if df is None and dr is None:
        return make_op(label, ff, None, None, {}, **marks)
    return _build_many(label, ff, df, dr, **marks)


def _build_many(label: str, ff: Function, df: Any, dr: Any, extras: int = 0, zeros: bool = True, **marks: Any) -> Op:
    def push(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        count = len(args) - extras
        inputs, tangents = args[:count], tangents[:count]
        return df(idxs, cp, inputs, filled(inputs, tangents) if zeros else tangents, *args[count:], **kw)

    def pull(idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        count = len(args) - extras
        return dr(idxs, args[:count], cp, ca, *args[count:], **kw)

    return make_op(label, ff, push, pull, {"df": df, "dr": dr}, extras=extras, **marks)
