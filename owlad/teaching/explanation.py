"""`explain`, and the object that it returns."""

import html
import inspect
import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np

from owlad.compiler.emit.escaping import one_line
from owlad.core.level import peek
from owlad.core.spec import Function
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.teaching.notation import summary
from owlad.teaching.record.runs import ForwardRun, ReverseRun, Run
from owlad.teaching.record.stories import StoryWriter
from owlad.teaching.render.graph import as_dot
from owlad.teaching.render.page import as_page
from owlad.teaching.render.table import as_table
from owlad.teaching.steps import Step, Story
from owlad.transforms.arguments import Call, check_callable, name_of
from owlad.transforms.trees import flatten

_RUNS = {"reverse": ReverseRun, "forward": ForwardRun}
_MOST_RESULTS = 6


class Explanation:
    """How one derivative was computed. It prints as a table, and shows its page in Jupyter.

    Attributes
    ----------
    steps : list of Step
        The rows that are shown.
    omitted : int
        How many more steps were left out.
    value
        What the function returned.
    gradient : tuple or None
        In reverse mode, the adjoint of each differentiated argument.
    """

    def __init__(self, story: Story, value: Any, gradient: Any) -> None:
        self._story = story
        self.steps: list[Step] = story.shown()
        self.omitted = len(story.names) - len(self.steps)
        self.value = value
        self.gradient = gradient

    def __repr__(self) -> str:
        return as_table(self._story)

    def to_dot(self) -> str:
        """The graph in Graphviz's language, with each step's value and derivatives."""
        return as_dot(self._story)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page that draws the graph and steps through the sweeps, also written to `path` if given.

        The page loads nothing, so it works offline and can be sent as one file.
        """
        page = as_page(self._story)
        if path is not None:
            Path(path).write_text(page, encoding="ascii")
        return page

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and keys out of the notebook. Viewers that drop it keep the table.
        return (
            f'<iframe title="{html.escape(self._story.title)}" sandbox="allow-scripts" '
            f'style="width:100%;height:720px;border:0" srcdoc="{html.escape(self.to_html())}"></iframe>'
            f"<details><summary>As text</summary><pre>{html.escape(repr(self))}</pre></details>"
        )


def explain(
    f: Function,
    *args: Any,
    mode: str = "reverse",
    argnums: int | tuple[int, ...] | None = None,
    seed: Any = None,
    max_steps: int | None = 60,
    digits: int = 5,
) -> Explanation:
    """Differentiate ``f(*args)``, and show every step of the working.

    `f` runs once, on the same engine as `grad` and `jvp`. It may take derivatives itself, and use
    ops of your own. A call of a library's function is one step, and so is a loop such as `scan`.

    Parameters
    ----------
    mode : {"reverse", "forward"}
        Reverse mode gives each step v its adjoint ∂y/∂v, in one sweep. Forward mode gives each its
        tangent ∂v/∂x, in a sweep for each input entry x, of which the first four are shown.
    argnums
        The positions of the arguments to differentiate. By default, all that are made of numbers.
    seed
        In reverse mode, the adjoint of the result, which is ones by default. In forward mode, a
        tuple with a tangent for each differentiated argument, for one sweep in that direction.
    max_steps
        The most rows to show, or None for all. A longer program's middle steps are left out.
    digits
        The significant digits to show.

    Examples
    --------
    >>> working = explain(lambda x1, x2: np.log(x1) + x1 * x2 - np.sin(x2), 2.0, 5.0)
    >>> for step in working.steps:
    ...     print(f"{step.name}  {step.expression:8} {step.value:7.3f} {step.adjoint:7.3f}")
    x1  input      2.000   5.500
    x2  input      5.000   1.716
    v1  log(x1)    0.693   1.000
    v2  x1 * x2   10.000   1.000
    v3  v1 + v2   10.693   1.000
    v4  sin(x2)   -0.959  -1.000
    v5  v3 - v4   11.652   1.000
    """
    check_callable("explain", f)
    if not isinstance(mode, str) or mode not in _RUNS:
        raise ArgumentError(f"explain: mode must be 'reverse' or 'forward', not {mode!r}.")
    _check_count("digits", digits, 1)
    if max_steps is not None:
        _check_count("max_steps", max_steps, 2)
    call = Call("explain", f, args, argnums=_positions(args, argnums))
    try:
        run = _RUNS[mode](call, _input_names(call), seed)
    except (TypeError, IndexError) as error:
        if argnums is None and len(call.argnums) > 1:
            error.add_note("explain differentiates every numeric argument. Leave a count or an index out with argnums.")
        raise
    writer = StoryWriter(run.journal, mode, run.columns, max_steps, digits)
    story = writer.write(one_line(f"{name_of(f)}, in {mode} mode"), run.results)
    gradient = run.differentiate(writer.parts)
    story.notes[:0] = _notes(run, story, seed is None)
    run.journal.clear()
    return Explanation(story, call.like_outputs(run.primals), gradient)


def _check_count(name: str, count: Any, least: int) -> None:
    if not isinstance(count, numbers.Integral) or int(count) < least:
        raise ArgumentError(f"explain: {name} must be a whole number, at least {least}, not {count!r}.")


def _positions(args: tuple[Any, ...], argnums: Any) -> Any:
    if argnums is None:
        argnums = [i for i, arg in enumerate(args) if _is_numeric(arg)]
    positions = argnums if isinstance(argnums, tuple | list | range) else [argnums]
    if not positions:
        raise ArgumentTypeError(
            "explain: there is no argument to differentiate. Give the point after the function, as in "
            "explain(f, 2.0, 5.0)."
        )
    return positions


def _is_numeric(arg: Any) -> bool:
    """Whether an argument holds numbers, and not only flags, text, functions or sparse matrices."""
    leaves = [
        x for x in flatten(arg, whole=(object,))[0] if hasattr(type(x), "__array__") or isinstance(x, numbers.Number)
    ]
    return any(np.asarray(peek(x)).dtype.kind in "iufcO" for x in leaves)


def _input_names(call: Call) -> list[str]:
    """A name for each differentiated leaf, from the function's parameters where it has them."""
    try:
        parameters = inspect.signature(call.f).parameters.values()
        named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):
        named = []
    for i in range(len(named), len(call.args)):
        name = f"x{i + 1}" if len(call.args) > 1 else "x"
        named.append(f"args[{i}]" if name in named else name)
    arguments = zip(call.argnums, call.structure.children, strict=True)
    return [one_line(named[i] + path) for i, argument in arguments for path in argument.paths()]


def _notes(run: Run, story: Story, seeded_by_default: bool) -> list[str]:
    results = [f"{story.names[n]} = {summary(peek(y), story.digits)}" for n, y in zip(run.results, run.ys, strict=True)]
    if len(results) > _MOST_RESULTS:
        results[_MOST_RESULTS - 1 :] = [f"and {len(results) - _MOST_RESULTS + 1:,} more"]
    notes = ["Result: " + (", ".join(results) or "nothing")]
    if not any(map(run.journal.owns, run.ys)):
        notes.append("No derivative reaches the result from the inputs.")
    elif seeded_by_default and isinstance(run, ForwardRun):
        needed = sum(x.size * (2 if x.dtype.kind == "c" else 1) for x in run.call.inputs)
        if needed > len(run.columns):
            notes.append(f"All the inputs would take {needed:,} sweeps. Pass seed for a direction of your own.")
    elif seeded_by_default:
        if sum(y.size for y in run.ys) > 1:
            notes.append("Every entry of the result is seeded with 1, so adjoints are derivatives of their sum.")
        if any(y.dtype.kind == "c" for y in run.ys):
            notes.append("The result is complex and is seeded with 1, so adjoints are derivatives of its real part.")
    return notes
