"""A transfer function that was computed in state space, such as a sampled one, and that is kept there."""

import functools
from typing import Any, TypeVar, cast

from owlad.control.lti.conversions import as_transfer_function
from owlad.control.lti.statespace import StateSpace, is_system, matrices
from owlad.control.lti.transfer import TransferFunction
from owlad.core.spec import Function, Value

F = TypeVar("F", bound=Function)


@TransferFunction.register
class RealisedTransferFunction(StateSpace):
    """It prints as a transfer function, and has `num` and `den`. Computations use its matrices, which lose less."""

    @property
    def num(self) -> list[list[Value]]:
        """As for `TransferFunction`."""
        return self._ratios().num

    @property
    def den(self) -> list[list[Value]]:
        """As for `TransferFunction`. Each has all the poles, until `minreal` removes those that cancel."""
        return self._ratios().den

    def __repr__(self) -> str:
        return repr(self._ratios())

    def _repr_latex_(self) -> str:
        return self._ratios()._repr_latex_()

    def _ratios(self) -> TransferFunction:
        return as_transfer_function("tf", self._current())

    def _current(self) -> StateSpace:
        return StateSpace(*matrices(self), self.dt)

    __owlad_container__ = _current


def keeping_ratios(f: F) -> F:
    """`f`, whose result is a transfer function if all the systems that it is given are."""

    @functools.wraps(f)
    def call(*args: Any, **kw: Any) -> Any:
        result = f(*args, **kw)
        given = [x for x in (*args, *kw.values()) if is_system(x)]
        are_ratios = all(isinstance(x, TransferFunction) or not hasattr(x, "A") for x in given)
        if type(result) is StateSpace and result.D.size and are_ratios:
            return RealisedTransferFunction(*matrices(result), result.dt)
        return result

    return cast(F, call)
