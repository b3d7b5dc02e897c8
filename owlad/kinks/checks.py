"""Check the ops with a `kink`, `jump` or `branch_point` mark, when a second or higher derivative passes through them.

At a kink the value is continuous, so the derivative is computed on both sides as well, and compared (see sides.py).
At a jump, such as a comparison's, the result has no derivative, and the program may do anything with it. There the
test is whether the switching value, which is 0 at the jump, changes with the inputs. At a branch point, such as
that of `sqrt` at 0, there is no convention, and the test is whether the derivative comes out as NaN.
"""

import contextvars
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from owlad.core.broadcasting import is_inexact, shape_of, unbroadcast, zeros
from owlad.core.hooks import WATCHER
from owlad.core.level import Layer, Level, bind, live, open_levels, peek
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.kinks.reports import POLICY, Site, report
from owlad.kinks.sides import AT_KINK, COMPARE, CONSTANT, EAGER, KEEP_MAIN, NONZERO, NUDGE, STRETCH
from owlad.modes.batch import Batch
from owlad.modes.forward import DF, Forward
from owlad.modes.masked_adjoints import dense
from owlad.modes.reverse import DR, Tape
from owlad.modes.sweep import Steps, sweep
from owlad.modes.taylor import Series, Taylor
from owlad.tracing.callers import user_source
from owlad.tracing.layers import levels_of

_MODES = (Forward, Tape, Taylor)

COLLECTOR: contextvars.ContextVar[Function | None] = contextvars.ContextVar("owlad_kinks", default=None)
"""Set while a graph is recorded that will be differentiated later. ``collect(find, switches)`` says whether it takes
over a check. `find` gives the mask, and `switches` the values that must be constant there; a branch point has None."""


def bind_checked(spec: Spec, args: Values, kw: Keywords, held: bool) -> Value:
    """`bind`, with the op's checks. `held` says whether an operand came from the user's code.

    Only then is a jump checked: the comparisons inside owlad's own rules and functions choose between exact formulas.
    """
    if spec.jump is not None and (held or any([isinstance(x, Layer) and x.level.manual for x in args])):
        check_jump(spec.label, spec.jump, args, kw)
    if spec.branch_point is not None and (met := _meet(spec.label, spec.branch_point, args, kw)):
        mask, site, trigger = met
        outermost = min(_tracing(args), key=lambda level: level.tag)  # An inner NaN may yet be masked out.
        outermost.kinks.branch_points.append((np.any(_bottom(mask)), site, trigger))
    if spec.kink is None:
        return bind(spec, args, kw)
    args, finish = nudged(spec.label, spec.kink, args, kw, spec.pointwise)
    return finish(bind(spec, args, kw))


def nudged(label: str, kink: Function, args: Values, kw: Keywords, pointwise: bool = False) -> tuple[Values, Function]:
    """The operands, moved to both sides wherever ``kink(*args, **kw)`` holds, and a function to apply to the result.

    That function removes the sides from the result's value. Its derivatives keep them.
    """
    met = _meet(label, kink, args, kw, lambda: [x for x in args if isinstance(x, Layer) and is_inexact(x)])
    if met is None:
        return args, _unchanged
    mask, site, trigger = met

    def nudge(i: int, x: Value) -> Value:
        whole = np.broadcast_to(mask, np.broadcast_shapes(shape_of(mask), x.shape))
        own = whole if whole.shape == x.shape else unbroadcast(whole, x.shape) != 0
        return bind(NUDGE, (x, own, trigger), {"site": site, "operand": i})

    traced = {i: x for i, x in enumerate(args) if isinstance(x, Layer) and is_inexact(x)}
    # A broadcast operand would get one factor where the other gets many, and a tie of x with x would no longer cancel.
    if not pointwise or any(x.shape != shape_of(mask) for x in traced.values()):
        return [nudge(i, x) if i in traced else x for i, x in enumerate(args)], _keep_main
    watcher = min(_tracing(args), key=lambda level: level.tag).kinks
    seed = sum(map(watcher.seed, traced.values()))

    def stretch(x: Value) -> Value:
        return bind(STRETCH, (x, mask, trigger), {"seed": seed})

    # Adjoints leave the op through its operands, and tangents through its result.
    return [nudge(i, stretch(x)) if i in traced else x for i, x in enumerate(args)], lambda y: _keep_main(stretch(y))


def _unchanged(x: Value) -> Value:
    return x


def _keep_main(x: Value) -> Value:
    return tuple(map(_keep_main, x)) if isinstance(x, tuple) else bind(KEEP_MAIN, (x,), {})


def check_jump(label: str, jump: Function, args: Values, kw: Keywords, to_rounding: bool = False) -> None:
    """Have the running transforms report `label` if an entry of ``jump(*args, **kw)`` is 0 and is not constant.

    With `to_rounding`, it counts as constant if its slope is as small as a rounding error in numbers of size 1.
    """
    met = _meet(label, lambda *values, **kw: jump(*values, **kw) == 0, args, kw, lambda: [jump(*args, **kw)])
    if met is not None:
        mask, site, trigger = met
        with np.errstate(all="ignore"):
            _follow(np.where(mask, jump(*args, **kw), 0), [site._replace(to_rounding=to_rounding)], trigger, None)


def _meet(
    label: str, where: Function, args: Values, kw: Keywords, switches: Function | None = None
) -> tuple[Value, Site, Value] | None:
    """The mask ``where(*args, **kw)``, the site, and the trigger of sides.py; or None if nothing needs checking."""
    collect = COLLECTOR.get()
    is_traced = collect and any(isinstance(x, Layer) and is_inexact(x) for x in args)
    if is_traced and collect(lambda: where(*args, **kw), switches):  # type: ignore[misc]
        return None
    policy, running = POLICY.get(), open_levels()
    if len(running) == 1 < policy.order and type(running[0]) is not Taylor:
        return None
    tracing = _tracing(args)
    if len(tracing) < policy.order and order_of(tracing) < policy.order:
        return None
    with np.errstate(all="ignore"):
        mask = where(*map(_constant, args), **kw)
    if not isinstance(mask, Layer) and not np.count_nonzero(mask):
        return None
    recorder = _recorder(running, min(level.tag for level in tracing))
    if recorder not in list(levels_of(mask)) and not np.any(peek(mask)):
        return None
    site = Site(label, user_source(), policy)
    if any(level.manual for level in tracing):  # There is no driver to compare the sides, so every kink counts.
        site.policy.report([site])
        return None
    if any(isinstance(level, _MODES) and type(level) not in _MODES for level in (*running, *tracing)):
        return None  # The levels of `explain`, which would show the sides as steps.
    trigger = EAGER.trigger if recorder is None else recorder.lift(np.float64(0))
    watch([*running, *tracing])
    return bind(AT_KINK, (mask, trigger), {}), site, trigger


def order_of(levels: Iterable[Level]) -> int:
    """The order of the derivative that these levels take together."""
    return sum([getattr(level, "order", 1) for level in levels if isinstance(level, _MODES)])


def _tracing(args: Values) -> set[Level]:
    """The open levels that differentiate any of `args`."""
    levels: set[Level] = set()
    for x in args:
        while isinstance(x, Layer):
            if isinstance(x.level, _MODES) and x.level.open:
                levels.add(x.level)
            x = x.primal
    return levels


def _bottom(x: Value) -> Value:
    """`x` without its derivatives, and with its batch axes in view."""
    while isinstance(x := live(x), Layer) and (x.level.differentiates or isinstance(x.level, Batch)):
        x = x.primal
    return x


def _constant(x: Value) -> Value:
    while type(x) in (DF, DR, Series):
        x = x.primal
    return bind(CONSTANT, (x,), {}) if isinstance(x, Layer) else x


def _recorder(running: Sequence[Level], below: float) -> Level | None:
    """The level of the `jit` or `trace` that encloses the derivatives, if there is one."""
    recorders = [level for level in running if not level.differentiates and not isinstance(level, Batch)]
    return next((level for level in reversed(recorders) if level.tag < below), None)


def watch(levels: Sequence[Level]) -> None:
    """Have the drivers of these levels pass their derivatives to a `Watch`."""
    for level in levels:
        if level.kinks is None and type(level) in _MODES:
            level.kinks = Watch()


class Watch:
    """What one transform has still to check. Its driver finds it as `level.kinks`."""

    def __init__(self) -> None:
        # Each entry ends with the sites to report, and the trigger of sides.py.
        self.slopes: list[tuple[Value, Sequence[Site], Value]] = []  # Values that must be 0.
        self.switches: dict[int, tuple[Value, Sequence[Site], Value]] = {}  # A tape's switching values, by node.
        self.branch_points: list[tuple[Value, Site, Value]] = []  # Whether an entry lay on each one.
        self._seeds = 0

    def seed(self, x: Layer) -> int:
        """A number for the operand `x`. Kinks of one operand share their factors, so max(x, 0) + min(x, 0) is exact."""
        hints = x.hints = getattr(x, "hints", {})
        if STRETCH not in hints:
            self._seeds += 1
            hints[STRETCH] = self._seeds**2  # Squares, so that the sums for two pairs of operands seldom agree.
        return int(hints[STRETCH])

    def probe(self, steps: Steps) -> None:
        """Find out whether the switching values depend on the tape's inputs, by one sweep from all of them."""
        if not self.switches:
            return
        groups = [group for _, group, _ in self.switches.values()]
        # The seeds are tiny, so their adjoints are compared with 0 itself.
        sites = list(dict.fromkeys(site._replace(to_rounding=False) for group in groups for site in group))
        seeds = {}
        for node, (like, _, trigger) in self.switches.items():
            # The seeds are given as sides, since sums of sides become exactly 0 where they cancel but for rounding.
            everywhere = np.broadcast_to(True, like.shape)
            seeds[node] = bind(NUDGE, (zeros(like), everywhere, trigger), {"site": sites[0], "operand": node})
        self.switches.clear()
        if not any(spec.effect for spec in steps.specs):  # Effects cannot run twice: assume dependence.
            contextvars.copy_context().run(_quiet_sweep, steps, seeds)
        for adjoint in seeds.values():
            _follow(dense(adjoint), sites, trigger, self)

    def settle(self, derivatives: Values) -> list[Value]:
        """The derivatives without their sides, after a report if they depend on a convention."""
        found: list[Any] = []
        watch(open_levels())  # A pullback may be called inside a transform that began after it was made.
        results = [bind(COMPARE, (x,), {"found": found}) if isinstance(x, Layer) else x for x in derivatives]
        if self.branch_points:
            has_nan = np.any(np.stack([np.any(np.isnan(_bottom(x))) for x in [*results, 0.0] if x is not None]))
            self.slopes += [(met & has_nan, [site], trigger) for met, site, trigger in self.branch_points]
        for slope, sites, trigger in self.slopes:
            bind(NONZERO, (slope, trigger), {"found": found, "sites": tuple(sites)})
        self.slopes.clear()
        report(found)
        return results


def _quiet_sweep(steps: Steps, adjoints: dict[int, Value]) -> None:
    WATCHER.set(None)
    with np.errstate(all="ignore"):
        sweep(steps, adjoints)


def _follow(x: Value, sites: Sequence[Site], trigger: Value, owner: Watch | None) -> None:
    """Require each derivative of `x` to be 0; and `x` itself, if it is a derivative that `owner` is to check."""
    x = live(x)
    if isinstance(x, Layer) and type(x.level) in _MODES:
        watch([x.level])
        if type(x) is DR:
            x.level.kinks.switches[x.node] = x.primal, sites, trigger
        for slope in [x.tangent] if type(x) is DF else x.terms[1:] if type(x) is Series else ():
            _follow(slope, sites, trigger, x.level.kinks)
    if isinstance(x, Layer) and (x.level.differentiates or isinstance(x.level, Batch)):
        _follow(x.primal, sites, trigger, owner)
    elif owner is not None and x is not None:
        owner.slopes.append((x, sites, trigger))
