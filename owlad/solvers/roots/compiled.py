"""Under `jit`, each thing that a root needs of the user's function is recorded once, and compiled."""

from collections.abc import Callable, Hashable

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.solvers.recorded import fast, graph_of
from owlad.transforms.capture.lift import agree


class Code:
    """Runs functions from arrays to a list of them: as they are, or else `compiled`.

    The user's function may have changed since it was recorded. So `verify` is called before Python runs it.
    """

    def __init__(self, compiled: bool = False) -> None:
        self.compiled, self._is_smooth = compiled, False
        self._made: dict[Hashable, Function] = {}
        self._verify: Callable[[], None] | None = None

    def begin(self, verify: Callable[[], None]) -> None:
        """Start a solve."""
        if self.compiled:
            self._verify = verify
        else:
            verify()

    def values(self, f: Function, values: Values) -> list[Value]:
        """The function's own values. If its graph gives others, as after a random draw, nothing is compiled."""
        if self.compiled and not self._made:
            expected, graph = f(*values), graph_of(f, values)
            self._is_smooth = graph is not None and not any(x.spec.kink or x.spec.jump for x in graph.nodes)
            self.compiled = all(map(agree, self._run("values", f, values), expected))
        return self._run("values", f, values)

    def derivatives(self, purpose: Hashable, f: Function, values: Values, order: int = 1) -> list[Value]:
        """``f(*values)``, where every `f` that is given for one `purpose` computes the same.

        After a NaN, Python has the last word: it keeps one out of the entries that do not depend on it. Only Python
        warns of a kink, which matters from the second `order` on.
        """
        if order > 1 and not self._is_smooth:
            return self._verified(f)(*values)
        ys = self._run(purpose, f, values)
        return self._verified(f)(*values) if self.compiled and any(np.isnan(y).any() for y in ys) else ys

    def _run(self, purpose: Hashable, f: Function, values: Values) -> list[Value]:
        if not self.compiled:
            return f(*values)
        key = purpose, *[(x.shape, x.dtype) for x in values]
        if key not in self._made:
            self._made[key] = fast(self._verified(f), values, compiled=True)
        return [np.array(y)[()] for y in self._made[key](*values)]

    def _verified(self, f: Function) -> Function:
        def call(*values: Value) -> list[Value]:
            if (verify := self._verify) is not None:
                verify()
                self._verify = None
            return f(*values)

        return call
