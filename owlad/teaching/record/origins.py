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
    inner = [level for level in open_levels() if level.differentiates and level.tag > journal.tag]
    rules = _running_rules(stack, journal)
    calls, caller, is_read = [], None, False
    for i, activation in enumerate(stack[: rules[0].start if rules else None]):
        if activation.is_users:
            caller = activation
        elif _is_loop(activation):
            # An inner derivative's sweep reads the loop's steps from outside it, so they cannot be hidden.
            calls += [] if inner else [RunningCall(stack[i:], caller, is_loop=True)]
        elif _starts_a_call(activation):
            calls.append(RunningCall(stack[i:], caller))
            is_read = any(each.code.co_name in _READS for each in stack[i:])
            break
    origin = Origin(calls, SWEEPING.get() or _line_of(caller), is_read)
    if not rules:
        return origin
    tags = {level.tag for level in inner if level.tag < rules[-1].tag}
    return origin._replace(level=2 + len(tags), rule=rules[-1].name)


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
    """A rule of the level with `tag`, which began at position `start` of the stack."""

    start: int
    tag: float
    name: str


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
            rules.append(_Rule(i, tape.tag if tape else journal.tag + 1, f"the reverse rule of {label}"))
        elif (level := variables["self"]).differentiates and level.tag > journal.tag:
            if name == "apply":
                if level.tag not in applying:
                    rules.append(_Rule(i, level.tag, f"the forward rule of {variables['spec'].label}"))
                applying.append(level.tag)
            elif applying.count(level.tag) == 1 and rules and rules[-1].tag == level.tag:
                rules.pop()
                applying.remove(level.tag)
    return rules
