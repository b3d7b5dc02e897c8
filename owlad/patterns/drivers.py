"""`sparsity`, `sparse_jacobian` and `sparse_hessian`.

Every call follows the function's dependences afresh, so a pattern cannot go stale. Only what is derived from that graph
of links is kept: the pattern and its colours, under the graph's digest.
"""

import collections
import functools
import threading
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from owlad.core.broadcasting import cast
from owlad.core.level import recording
from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentTypeError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.patterns import colouring
from owlad.patterns.closure import pattern_of, require_room
from owlad.patterns.level import Run, follow
from owlad.sparse.layouts import Kind
from owlad.sparse.patterns import Pattern
from owlad.sparse.storage import Layout
from owlad.transforms.arguments import Call, check_callable
from owlad.transforms.directions import BLOCK_ENTRIES, in_blocks, repeatable
from owlad.transforms.grad import Argnums, gradient_of
from owlad.transforms.wrappers import transformed

_KEPT_PLANS = 16
_KEPT_ENTRIES = 1 << 24
_COMPILED_BLOCK = 64  # A graph fuses its loops, so a block of directions there takes less memory than it seems to.


class _Plan:
    """A pattern, with its colours once they are needed."""

    def __init__(self, pattern: csr_array, is_symmetric: bool) -> None:
        self.pattern, self.is_symmetric = pattern, is_symmetric

    @functools.cached_property
    def colours(self) -> colouring.Colouring:
        return (colouring.symmetric if self.is_symmetric else colouring.general)(self.pattern)

    @functools.cached_property
    def layout(self) -> Layout:
        """Makes the matrix from its entries."""
        entries = self.pattern.tocoo()
        return Layout(Pattern(entries.shape, entries.row, entries.col), Kind("csr"))


_PLANS: collections.OrderedDict[Any, _Plan] = collections.OrderedDict()
_LOCK = threading.Lock()


def _plan(name: str, run: Run, inputs: int, is_hessian: bool) -> _Plan:
    is_symmetric = is_hessian and run.conservative
    key = run.links.digest(run.outputs), inputs, is_symmetric
    if (plan := _PLANS.get(key)) is None:
        pattern = pattern_of(name, run.links, inputs, run.outputs)
        plan = _Plan((pattern + pattern.T).sorted_indices() if is_symmetric else pattern, is_symmetric)
    with _LOCK:
        _PLANS[key] = plan
        _PLANS.move_to_end(key)
        while len(_PLANS) > _KEPT_PLANS or sum(x.pattern.nnz for x in list(_PLANS.values())[:-1]) > _KEPT_ENTRIES:
            _PLANS.popitem(last=False)
    return plan


def _size(values: Values) -> int:
    return sum(x.size for x in values)


def _sweeps(f: Function, colours: np.ndarray, seeded: Values) -> list[Value]:
    """The results of `f` for a direction of each colour, end to end. A direction has a part for each of `seeded`."""
    if not (count := colouring.count(colours)):
        return []
    parts = np.split(colours, np.cumsum([x.size for x in seeded])[:-1])

    def directions(start: int, stop: int) -> list[Value]:
        chosen = np.arange(start, stop)[:, None]
        return [
            (part == chosen).astype(x.dtype if x.dtype.kind == "f" else float).reshape(stop - start, *x.shape)
            for part, x in zip(parts, seeded, strict=True)
        ]

    stacks = in_blocks(f, directions, range(count), BLOCK_ENTRIES // _COMPILED_BLOCK if recording() else None)
    rows = [stack.reshape(count, stack.size // count) for stack in stacks]
    return [(rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)).reshape(-1)]


def _require_real(name: str, what: str, values: Values) -> None:
    if any(x.dtype.kind == "c" for x in values):
        raise ArgumentTypeError(f"{name}: the {what} must be real. Give their real and imaginary parts separately.")


def _derivative(call: Call, is_hessian: bool) -> Any:
    name, xs = call.name, call.inputs
    _require_real(name, "differentiated arguments", xs)
    run = follow(call, xs)
    _require_real(name, "function's results", run.ys)
    plan = _plan(name, run, _size(xs), is_hessian)
    (m, n), (columns, rows, places) = plan.pattern.shape, plan.colours
    require_room(name, (colouring.count(columns) * m + colouring.count(rows) * n) / 4, (m, n))

    f = repeatable(name, call, run.ys)
    found = _sweeps(lambda *tangents: push_forward(f, xs, tangents)[1], columns, xs)
    if colouring.count(rows):
        pullback = Pullback(f, xs)
        found += _sweeps(lambda *seeds: pullback(seeds), rows, pullback.ys)
    dtype = np.result_type(np.float16, *[x.dtype for x in xs])
    entries = (found[0] if len(found) == 1 else np.concatenate(found or [np.zeros(0)]))[places]
    return plan.layout(cast(entries, dtype))


def sparsity(f: Function, x: Any, /, *args: Any, **kw: Any) -> csr_array:
    """The entries of the Jacobian of ``f(x, *args)`` in `x` that can be non-zero, as a boolean `csr_array`.

    The pattern holds at every `x` that takes the same path through the function's Python. It does not depend on which
    side of a `np.where` or `np.maximum` is chosen, on an index that is computed from `x`, or on a number that is zero.
    That of a Hessian is ``sparsity(grad(f), x)``.

    Examples
    --------
    >>> sparsity(lambda x: np.maximum(x[1:], x[:-1]), np.zeros(3)).toarray()
    array([[ True,  True, False],
           [False,  True,  True]])
    """
    check_callable("sparsity", f)
    call = Call("sparsity", f, (x, *args), kw)
    return _plan("sparsity", follow(call, call.inputs), _size(call.inputs), is_hessian=False).pattern.copy()


def _jacobian(f: Function, argnums: Argnums, /, *args: Any, **kw: Any) -> Any:
    return _derivative(Call("sparse_jacobian", f, args, kw, argnums), is_hessian=False)


def sparse_jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The Jacobian of `f`, as a `scipy.sparse.csr_array` of shape ``(y.size, x.size)``.

    It stores every entry of the pattern that `sparsity` gives, zeros included, in the same order at each call. The
    cost is about one direction for each entry of the longest row, or column; a few dense ones add one each.

    Parameters
    ----------
    argnums
        As in `grad`. The arrays in the arguments, and those in the results, are flattened and laid end to end.

    Examples
    --------
    >>> sparse_jacobian(lambda x: x[1:] * x[:-1])(np.array([1.0, 2.0, 3.0])).toarray()
    array([[2., 1., 0.],
           [0., 3., 2.]])
    """
    return transformed("sparse_jacobian", _jacobian, f, argnums)


def _hessian(f: Function, argnums: Argnums, /, *args: Any, **kw: Any) -> Any:
    gradient = gradient_of("sparse_hessian", f, argnums)
    return _derivative(Call("sparse_hessian", gradient, args, kw, argnums), is_hessian=True)


def sparse_hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The Hessian of a function that returns one real number, as a `csr_array` of shape ``(x.size, x.size)``.

    Both triangles are stored, and the rest is as in `sparse_jacobian`. Symmetry saves directions: a variable that
    meets all the others adds only one.

    Examples
    --------
    >>> sparse_hessian(lambda x: x[0] * x[1] + x[2] ** 2)(np.ones(3)).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 2.]])
    """
    return transformed("sparse_hessian", _hessian, f, argnums)
