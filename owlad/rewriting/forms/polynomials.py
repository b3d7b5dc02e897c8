"""The functions and classes of `numpy.polynomial`, which NumPy does not hand over to a traced argument."""

from typing import Any

from numpy.polynomial._polybase import ABCPolyBase

from owlad.numpy.series.classes import TRACED, TracedSeries
from owlad.numpy.series.modules import REPLACED
from owlad.rewriting.table import replaces

for _original, _new in REPLACED:
    replaces(_original)(_new)

replaces(ABCPolyBase.__call__)(TracedSeries.__call__)


def _on_traced_class(method: Any) -> None:
    @replaces(method)
    def call(cls: type, *args: Any, **kw: Any) -> Any:
        return getattr(TRACED[cls], method.__name__)(*args, **kw) if cls in TRACED else method(cls, *args, **kw)


for _name in ("fit", "fromroots", "identity", "basis", "cast"):
    _on_traced_class(vars(ABCPolyBase)[_name].__func__)
