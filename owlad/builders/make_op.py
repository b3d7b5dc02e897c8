"""What all the builders share: make the spec, and the function that applies it to users' arguments."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, cast

from owlad.arrays.conversion import SCALARS, pack
from owlad.arrays.handles import Handle, hold
from owlad.builders import mark_checks, rule_checks
from owlad.builders.transposition import derive_missing_rules
from owlad.core.effects import logged
from owlad.core.level import Layer, bind
from owlad.core.spec import BUILTIN, Function, Op, Spec, Value
from owlad.errors import ArgumentTypeError
from owlad.infinities.reverse import reverse_rule
from owlad.kinks.checks import bind_checked
from owlad.modes.batch import over_leading_axes


def make_op(
    label: str,
    ff: Function,
    push: Function | None,
    pull: Function | None,
    rules: dict[str, Any],
    *,
    arity: int | None = None,
    several: bool | None = None,
    extras: int | EllipsisType = 0,
    cores: Sequence[int] | None = None,
    constant: bool = False,
    opaque: bool = False,
    builtin: bool = False,
    **marks: Any,
) -> Op:
    """Make an op. `rules` are as its author wrote them, and `push` and `pull` are the same in the general form.

    It has `arity` inputs, and one output or `several`; None leaves either open. `extras` operands without
    derivatives follow the inputs. `ff` broadcasts over all but the last `cores` axes of each operand.
    `opaque` rules take only plain arrays.
    """
    label = str(label)
    marks = mark_checks.checked(label, {"ff": ff, **rules}, marks, arity, extras)
    spec = Spec(label, logged(ff) if marks.get("effect") else ff, push, pull, builtin=builtin, **rules, **marks)
    if cores is not None:
        spec.cores, spec.batch = cores, over_leading_axes(spec, cores)
    if builtin:
        assert BUILTIN.setdefault(label, spec) is spec, f"two ops are labelled {label}"
    else:
        rule_checks.add_checks(spec, several, constant)
    if rules:
        derive_missing_rules(spec, arity, opaque)
    spec.pull = reverse_rule(spec, spec.pull) if spec.saturates else spec.pull
    count = None if arity is None or extras is ... else arity + extras
    may_kink = any((spec.kink, spec.jump, spec.branch_point))

    def op(*args: Value, **kw: Any) -> Value:
        if count is not None and len(args) != count:
            raise ArgumentTypeError(f"{label} takes {count} operand(s), not {len(args)}. Pass constants by keyword.")
        if kw and not builtin:
            kw = rule_checks.constants(label, kw)
        values, held = list(args), False
        for i, x in enumerate(args):
            if type(x) not in SCALARS:
                x = values[i] = x if isinstance(x, Layer) else pack(x)
                if isinstance(x, Handle):
                    values[i], held = x.primal, True
        if spec.hint and len(values) == 1 and not kw:
            return hold(_shared_hint(spec, values[0])) if held else _shared_hint(spec, values[0])
        out = bind_checked(spec, values, kw, held) if may_kink else bind(spec, values, kw)
        return hold(out) if held else out

    return attach(spec, op)


def _shared_hint(spec: Spec, x: Value) -> Value:
    """A traced value never changes, so a solve and a determinant of it can share one factorisation."""
    if not (isinstance(x, Layer) and x.level.open):
        return bind(spec, (x,), {})
    hints = x.hints = getattr(x, "hints", {})
    if spec not in hints:
        hints[spec] = bind(spec, (x,), {})
    return hints[spec]


def attach(spec: Spec, function: Function) -> Op:
    """Make `function` the op of `spec`."""
    function.__name__ = function.__qualname__ = spec.label
    function.__doc__ = f"The op `{spec.label}`, in every mode and at every order."
    spec.op = cast(Op, function)
    spec.op.spec = spec
    return spec.op
