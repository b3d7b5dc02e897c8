"""Drivers that divide a derivative among the ranks: by data, or by direction."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.distributed.collectives import all_gather, all_reduce
from owlad.distributed.communicator import Comm, rank, size
from owlad.distributed.lockstep import SHARE, agree, check_alike
from owlad.transforms import grad
from owlad.transforms.arguments import Call, release
from owlad.transforms.directions import Directions, in_blocks
from owlad.transforms.grad import Argnums, gradient_of
from owlad.transforms.jacobian import check_mode, jacobian_of
from owlad.transforms.trees import flatten
from owlad.transforms.wrappers import transformed


def _layout(paths: Sequence[str], values: Sequence[Value]) -> str:
    return ", ".join(f"x{path}: {x.dtype.name} {x.shape}" for path, x in zip(paths, values, strict=True))


def _totals(value: Value, gradient: Any, comm: Comm) -> tuple[Value, Any]:
    """The sums over the ranks of a loss and its gradient, computed by one `all_reduce`."""
    leaves, structure = flatten(gradient)
    paths = structure.paths()
    # One dict may have been filled in different orders on different ranks.
    order = sorted(range(len(leaves)), key=paths.__getitem__)
    value, parts = value_of(value), [value_of(leaves[i]) for i in order]

    # A rank with an empty shard may return a bare 0, so the loss takes the widest float of any rank.
    width = value.dtype.itemsize if value.dtype.kind == "f" else 0
    (width,) = agree(comm, f"value_and_grad in {_layout(sorted(paths), parts)}", [width])
    value = cast(value, np.dtype(f"f{width or 8}"))

    total = value_of(all_reduce(np.concatenate([x.reshape(-1) for x in (value, *parts)]), comm))
    start = 1
    for i, part in zip(order, parts, strict=True):
        summed = cast(total[start : start + part.size].reshape(part.shape), part.dtype)
        leaves[i] = release(summed, as_array=type(leaves[i]) is np.ndarray)
        start += part.size
    return release(cast(total[0], value.dtype)), structure.build(leaves)


def _value_and_grad(loss: Function, comm: Comm, argnums: Argnums, has_aux: bool, /, *args: Any, **kw: Any) -> Any:
    result, gradient = grad.value_and_grad(loss, argnums, has_aux)(*args, **kw)
    value, gradient = _totals(result[0] if has_aux else result, gradient, comm)
    return ((value, result[1]) if has_aux else value), gradient


def value_and_grad(loss: Function, comm: Comm = None, *, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The total L(θ) = Σᵣ loss(θ, shardᵣ) and its gradient, alike on every rank.

    Parameters
    ----------
    loss : ``loss(params, *shard)``
        This rank's term of the sum. Shards may differ in size, or be empty. For a mean, divide by
        the size of all the data, not of the shard.
    comm : mpi4py communicator, optional
        By default, the world.
    argnums, has_aux
        As in `owlad.value_and_grad`. Each rank keeps its own aux.

    Returns
    -------
    function
        ``(params, *shard) -> (total, gradient)``. Every rank passes the same `params`. One
        reduction sums the loss and all the leaves of the gradient.

    Examples
    --------
    >>> print(*value_and_grad(lambda w, data: np.sum((data - w) ** 2))(1.0, np.array([2.0, 3.0])))
    5.0 -6.0
    """
    return transformed("value_and_grad", _value_and_grad, loss, comm, argnums, has_aux)


def _shared_sweeps(
    name: str, comm: Comm, f: Function, directions: Directions, rows: range, entries: int | None
) -> list[Value]:
    """As `in_blocks`, but each rank takes an equal share of the rows, and all gather the results."""
    agree(comm, f"{name} with {len(rows)} directions to share out")
    ranks, r = size(comm), rank(comm)
    share = -(-len(rows) // ranks)
    own = rows[r * share : (r + 1) * share]
    token = SHARE.set(f", for share {r} of owlad.distributed.{name}, whose function must not call collectives")
    try:
        stacks = in_blocks(f, directions, own, entries)
    finally:
        SHARE.reset(token)

    def gather(stack: Value) -> Value:
        item = stack.shape[1:]
        if len(own) < share:
            stack = np.concatenate([stack, np.zeros((share - len(own), *item), stack.dtype)])
        return value_of(all_gather(stack, comm)).reshape((ranks * share, *item))[: len(rows)]

    return list(map(gather, stacks))


def _shared_jacobian(call: Call, mode: str, comm: Comm) -> Any:
    paths = call.structure.paths()
    agree(comm, f"{call.name} in {_layout(paths, call.inputs)}, {mode} mode")
    for path, x in zip(paths, call.inputs, strict=True):
        check_alike(comm, f"{call.name} at x{path}", x)
    return jacobian_of(call, mode, functools.partial(_shared_sweeps, call.name, comm))


def _jacobian(f: Function, comm: Comm, argnums: Argnums, mode: str, /, *args: Any, **kw: Any) -> Any:
    return _shared_jacobian(Call("jacobian", f, args, kw, argnums), mode, comm)


def jacobian(f: Function, comm: Comm = None, *, argnums: Argnums = 0, mode: str = "auto") -> Function:
    """`owlad.jacobian`, with the directions shared out among the ranks.

    Parameters
    ----------
    f
        The same function on every rank, called with the same arguments. It must not itself call
        collectives between these ranks.
    comm : mpi4py communicator, optional
        By default, the world.
    argnums, mode
        As in `owlad.jacobian`.

    Returns
    -------
    function
        It gives every rank the whole Jacobian, with shape ``y.shape + x.shape``.

    Examples
    --------
    >>> jacobian(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    check_mode(mode)
    return transformed("jacobian", _jacobian, f, comm, argnums, mode)


def _hessian(f: Function, comm: Comm, argnums: Argnums, /, *args: Any, **kw: Any) -> Any:
    return _shared_jacobian(Call("hessian", gradient_of("hessian", f, argnums), args, kw, argnums), "symmetric", comm)


def hessian(f: Function, comm: Comm = None, *, argnums: Argnums = 0) -> Function:
    """`owlad.hessian`, with the rows shared out among the ranks, as by `jacobian`.

    Every rank gets the whole Hessian, with shape ``x.shape + x.shape``.

    Examples
    --------
    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return transformed("hessian", _hessian, f, comm, argnums)
