"""Where an op comes from: the user's line, the library calls that it is a part of, and the rule that runs it.

All this is read off the running calls, so no library function has to announce itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

from owlad.compiler.api.loops import fori_loop, scan, while_loop
from owlad.compiler.flow.ops import op_by_op
from owlad.compiler.graph.blocks import Loop
from owlad.core.hooks import SWEEPING, Source
from owlad.core.level import Level, open_levels
from owlad.core.spec import Value
from owlad.tracing.callers import Activation

_MODES = ("owlad.modes.", "owlad.core.")
_TRANSFORMS = (
    *_MODES,
    "owlad.transforms.",
    "owlad.compiler.",
    "owlad.rewriting.",
    "owlad.patterns.",
    "owlad.teaching.",
    "multipledispatch.",
)
_STEPS_AMONG_TRANSFORMS = ("owlad.transforms.checkpoint", "owlad.rewriting.forms.")
_READS = ("primal", "__array__")


class RunningCall(NamedTuple):
    """The `stack` from a library's function down to an op, and the user's function that called it, if any did."""

    stack: Sequence[Activation]
    caller: Activation | None
    is_loop: bool = False

    @property
    def source(self) -> Source | None:
        return _line_of(self.caller)


class Origin(NamedTuple):
    """`calls` are the running loops, outermost first, and then the library call inside them.

    If an inner derivative's `rule` runs the op, `level` is its. An op that `is_read` only brings an array up to date,
    or unpacks it for NumPy.
    """

    calls: list[RunningCall]
    source: Source | None
    is_read: bool
    level: int = 1
    rule: str = ""


def origin_of(stack: Sequence[Activation], journal: Level) -> Origin:
    """The origin of the op that the calls in `stack` have led to."""
    rules = _running_rules(stack, journal)
    calls, caller, is_read = [], None, False
    for i, activation in enumerate(stack[: rules[0].start if rules else None]):
        if activation.is_users:
            caller = activation
        elif _is_loop(activation):
            # An inner derivative's sweep reads the loop's steps from outside it, so they cannot be hidden.
            calls += [] if _tags_opened_in(stack[:i]) else [RunningCall(stack[i:], caller, is_loop=True)]
        elif _starts_a_call(activation):
            calls.append(RunningCall(stack[i:], caller))
            is_read = any(each.code.co_name in _READS for each in stack[i:])
            # A derivative that the library takes for its own ends is a part of the call's value.
            own = _tags_opened_in(stack[i:])
            rules = [rule for rule in rules if rule.tag not in own and not rule.is_sweep]
            break
    origin = Origin(calls, SWEEPING.get() or _line_of(caller), is_read)
    if not rules:
        return origin
    tags = {level.tag for level in open_levels() if level.differentiates and journal.tag < level.tag < rules[-1].tag}
    name = f"the {'reverse' if rules[-1].is_sweep else 'forward'} rule of {rules[-1].label}"
    return origin._replace(level=2 + len(tags), rule=name)


def _tags_opened_in(stack: Sequence[Activation]) -> set[float]:
    """The tags of the derivatives that these calls have begun."""
    levels = [activation.variables["self"] for activation in stack if activation.code is Level.while_open.__code__]
    return {level.tag for level in levels if level.differentiates}


def _line_of(activation: Activation | None) -> Source | None:
    return Source(activation.code.co_filename, activation.line) if activation else None


def loop(*operands: Value, form: Loop) -> tuple[Value, ...]:
    """A graph's loop op, run op by op so that its steps can be shown."""
    return tuple(op_by_op(form, operands))


def _is_loop(activation: Activation) -> bool:
    return any(activation.code is function.__code__ for function in (scan, fori_loop, while_loop, loop))


def _starts_a_call(activation: Activation) -> bool:
    """False for a transform such as `grad` or `jit`, since the steps of the function that it runs are to be shown."""
    return activation.module.startswith(_STEPS_AMONG_TRANSFORMS) or not activation.module.startswith(_TRANSFORMS)


class _Rule(NamedTuple):
    """The rule of the op `label` at the level with `tag`, which began at position `start` of the stack."""

    start: int
    tag: float
    label: str
    is_sweep: bool = False


def _running_rules(stack: Sequence[Activation], journal: Level) -> list[_Rule]:
    """The rules of inner derivatives that are running, outermost first.

    All that a level's `apply` does is its rule, except for the one call of `lower` by which it finds the op's value.
    """
    rules: list[_Rule] = []
    applying: list[float] = []
    for i, activation in enumerate(stack):
        name = activation.code.co_name
        if name not in ("apply", "lower", "sweep") or not activation.module.startswith(_MODES):
            continue
        variables = activation.variables
        if name == "sweep":
            tape = getattr(stack[i - 1].variables.get("self"), "tape", None)
            label = variables["steps"].specs[variables["node"]].label
            rules.append(_Rule(i, tape.tag if tape else journal.tag + 1, label, is_sweep=True))
        elif (level := variables["self"]).differentiates and level.tag > journal.tag:
            if name == "apply":
                if level.tag not in applying:
                    rules.append(_Rule(i, level.tag, variables["spec"].label))
                applying.append(level.tag)
            elif applying.count(level.tag) == 1 and rules and rules[-1].tag == level.tag:
                rules.pop()
                applying.remove(level.tag)
    return rules
