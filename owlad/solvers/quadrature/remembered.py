"""Keep the values of a costly integrand, such as one that is itself an integral."""

import time

from owlad.core.spec import Function, Value, Values
from owlad.solvers.quadrature.tangents import tangents
from owlad.tracing.traced import Traced

_COSTLY = 2e-4  # Seconds.
_SMALL = 64


class Remembered:
    """``f(x, *parameters)``. A derivative samples it again where the integral did, to look for hidden breaks.

    Only small results at the latest plain parameters are kept.
    """

    def __init__(self, f: Function) -> None:
        self.f = f
        self._tangents: tuple[list[bytes], list[float]] = [], []
        self._kept: tuple[list[bytes], dict[float, Values]] = [], {}

    def __call__(self, x: Value, *parameters: Value) -> Values:
        if isinstance(x, Traced) or any(isinstance(p, Traced) for p in parameters):
            return self.f(x, *parameters)
        key, values = self._kept
        if float(x) in values and key == [p.tobytes() for p in parameters]:
            return values[float(x)]
        start = time.perf_counter()
        result = self.f(x, *parameters)
        if time.perf_counter() - start > _COSTLY and result[0].size <= _SMALL:
            if key != (new := [p.tobytes() for p in parameters]):
                self._kept = _, values = new, {}
            values[float(x)] = result
        return result

    def tangents(self, parameters: Values, low: Value, high: Value) -> list[float]:
        """Where an inner integral gains or loses breaks."""
        key, (last, places) = [x.tobytes() for x in (low, high, *parameters)], self._tangents
        if key != last:
            self._tangents = _, places = key, tangents(self.f, parameters, low, high)
        return places
