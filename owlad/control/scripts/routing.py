"""Decide what runs in place of a function of python-control's: itself, its traced form, its twin, or a refusal."""

import functools
from types import FunctionType
from typing import Any

import control as ct

from owlad.arrays.conversion import plain
from owlad.control.scripts import analysis, conversions, design, nonlinear, responses, simulation, step_info, systems  # noqa: F401
from owlad.control.scripts.covering import FORMS, is_traced, public_name, without_aliases
from owlad.control.scripts.displays import displayed, is_display
from owlad.core.spec import Function
from owlad.errors import UnsupportedError
from owlad.rewriting.runtime import redirected
from owlad.scipy.frame.covering import named_like
from owlad.tracing.doubts import refused
from owlad.tracing.ties import REHEARSING

_BY_HAND = "Design at the nominal values, or use lqr, place or a controller whose gains are parameters."

_REFUSED = {
    name: remedy
    for names, remedy in [
        ("control.optimal", "Minimise the cost with scipy.optimize.minimize, over control.input_output_response."),
        ("control.passivity", "Test the frequency response instead."),
        ("control.h2syn control.hinfsyn control.mixsyn control.place_varga", _BY_HAND),
        ("control.balanced_reduction control.modal_form control.bdschur", "Keep the system as it is."),
        ("control.phase_crossover_frequencies", "Use control.margin."),
        ("control.linfnorm", "Use control.norm(sys, 'inf')."),
        ("control.TimeResponseData.to_pandas control.FrequencyResponseData.to_pandas", "Use its arrays."),
    ]
    for name in names.split()
}
"""For a function or a module whose work is done by a search or by compiled code, what to use instead."""


def route(g: Any, module: str) -> Function | None:
    """What to call for `g`, which python-control's `module` defines. None has it rewritten like any other."""
    if type(g) is FunctionType:
        return None if "<" in g.__qualname__ else _routed(g)  # An inner function may have captured traced values.
    return _routed(g) if g is ct.NamedSignal else None


@functools.cache
def _routed(original: Any) -> Function:
    form = FORMS.get(original)
    is_sharper = form is not None and form.is_sharper

    @named_like(original)
    def call(*args: Any, **kw: Any) -> Any:
        if is_traced([*args, *kw.values()]) or (is_sharper and REHEARSING.get()):
            if form is None:
                return _without_form(original)(*args, **kw)
            return form.function(*args, **without_aliases(original.__name__, kw, form.aliases))
        return original(*map(plain, args), **{name: plain(x) for name, x in kw.items()})

    return call


def _without_form(original: Any) -> Function:
    if is_display(original):
        return functools.partial(displayed, original)
    name = public_name(original)
    if remedy := _REFUSED.get(name) or _REFUSED.get(original.__module__):
        raise refused(
            UnsupportedError(
                f"{name} cannot take traced values, and would lose their derivatives.\n"
                f"{remedy} If no derivative is wanted, build its arguments from owlad.stop_gradient(x)."
            )
        )
    return redirected(original)
