"""The collectives as ops. Each is linear, so it is its own forward rule, and its adjoint is another."""

import numbers
from typing import Any

import numpy as np

from owlad.arrays.handles import hold
from owlad.builders.builtin import build_siso
from owlad.builders.make_op import attach
from owlad.core.level import bind
from owlad.core.spec import Function, Op, Value
from owlad.distributed import kernels
from owlad.distributed.communicator import Comm, communicator, rank, size
from owlad.distributed.handshake import shake_hands
from owlad.distributed.lockstep import in_step
from owlad.errors import ArgumentError, ArgumentTypeError, OwladError, ShapeError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import numeric


def _intent(label: str, x: Value, role: str = "a value", root: Any = None) -> str:
    intent = f"{label} of {role} with shape {x.shape} and dtype {x.dtype.name}"
    return intent if root is None else f"{intent}, root {root}"


def _collective(kernel: Function, transpose: Function, alone: Function = np.array) -> Op:
    """Build a collective from its kernel, its adjoint, and its value in a world of one.

    The op's `role` says whether it sends a value, a tangent or an adjoint, and the ranks must agree on it.
    """
    name = kernel.__name__

    def call(a: Value, comm: Comm, role: str = "a value", **root: int) -> Value:
        a = in_step(comm, _intent(name, a, role, **root), a)
        return bind(op.spec, [a], {"comm": comm, "role": role, **root})

    def ff(a: Value, comm: Comm, role: str, **root: int) -> Value:
        a = np.asarray(a, a.dtype.newbyteorder("="), order="C")
        if size(comm) == 1:
            return alone(a)[()]
        shake_hands(comm, _intent(name, a, role, **root))
        return kernel(communicator(comm), a, **root).astype(a.dtype, copy=False)[()]

    def df(cp: Value, ap: Value, at: Value, **kw: Any) -> Value:
        return op(at, **dict(kw, role="a tangent"))

    def dr(ap: Value, cp: Value, ca: Value, **kw: Any) -> Value:
        return transpose(ca, ap.shape, **dict(kw, role="an adjoint"))

    def batch(args: Any, batched: Any, **kw: Any) -> Value:
        # Only the first axis means anything to a collective, so the whole batch is sent at once, as the last axis.
        return np.moveaxis(bind(op.spec, [np.moveaxis(args[0], 0, -1)], kw), -1, 0)

    op = attach(build_siso(f"mpi_{name}", ff, df, dr, batch=batch, linear=True, effect=True).spec, call)
    return op


def _broadcast_dr(ca: Value, shape: tuple[int, ...], **kw: Any) -> Value:
    total = _reduce(ca, **kw)
    # The other ranks' operands were not read. They get None, since a zero times an infinite slope is NaN.
    return total if rank(kw["comm"]) == kw["root"] else None


_all_gather: Op = _collective(
    kernels.all_gather, lambda ca, shape, **kw: _reduce_scatter(ca, **kw).reshape(shape), lambda a: np.array([a])
)
_reduce_scatter: Op = _collective(kernels.reduce_scatter, lambda ca, shape, **kw: _all_gather(ca, **kw).reshape(shape))
_all_to_all: Op = _collective(kernels.all_to_all, lambda ca, shape, **kw: _all_to_all(ca, **kw))
_all_reduce: Op = _collective(kernels.all_reduce, lambda ca, shape, **kw: _all_reduce(ca, **kw))
_broadcast: Op = _collective(kernels.broadcast, _broadcast_dr)
_reduce: Op = _collective(kernels.reduce, lambda ca, shape, **kw: _broadcast(ca, **kw))


def _refuse(comm: Comm, intent: str, error: OwladError) -> OwladError:
    """The error to raise for bad input, once the ranks whose input is good have been told."""
    shake_hands(comm, f"{intent}, which is invalid")
    return error


def _operand(name: str, x: Any, comm: Comm, summed: bool = False) -> Value:
    try:
        x = numeric(name, "the operand", x)
    except (ValueError, TypeError) as cause:
        error = ArgumentTypeError(f"{name}: the operand must be a number or one array of numbers, not {x!r:.60}.")
        raise _refuse(comm, f"{name} of a {type(x).__name__}", error) from cause
    return x.astype(np.int64) if summed and x.dtype == bool else x


def _apply(op: Op, x: Value, comm: Comm, **root: Any) -> Value:
    """Call a collective for the user. Its result may be traced although this rank's operand is not."""
    y = op(x, comm=comm, **root)
    return hold(y) if isinstance(y, Traced) and not y.level.manual else y


def all_gather(x: Value, comm: Comm = None) -> Value:
    """Every rank's `x`, stacked in order of rank: y[s] = xₛ. Its adjoint is `reduce_scatter`.

    Parameters
    ----------
    x : array of shape s
    comm : mpi4py communicator of R ranks, optional
        By default, the world.

    Returns
    -------
    array of shape (R, *s)

    Examples
    --------
    >>> all_gather(np.array([1.0, 2.0]))
    array([[1., 2.]])
    """
    return _apply(_all_gather, _operand("all_gather", x, comm), comm)


def reduce_scatter(x: Value, comm: Comm = None) -> Value:
    """Block r of the sum, on rank r: y = Σₛ xₛ[r·n : (r + 1)·n]. Its adjoint is `all_gather`.

    Parameters
    ----------
    x : array of shape (R·n, …)
    comm : mpi4py communicator of R ranks, optional
        By default, the world.

    Returns
    -------
    array of shape (n, …)

    Examples
    --------
    >>> reduce_scatter(np.array([1.0, 2.0]))
    array([1., 2.])
    """
    x, ranks = _operand("reduce_scatter", x, comm, summed=True), size(comm)
    if not x.shape or x.shape[0] % ranks:
        error = ShapeError(
            f"reduce_scatter: shape {x.shape} has no first axis that divides among {ranks} rank(s). "
            f"Pad it to a multiple of {ranks}."
        )
        raise _refuse(comm, _intent("reduce_scatter", x), error)
    return _apply(_reduce_scatter, x, comm)


def all_to_all(x: Value, comm: Comm = None) -> Value:
    """Send row s to rank s, so that on rank r, y[s] = xₛ[r]. It is its own adjoint.

    Parameters
    ----------
    x : array of shape (R, …)
    comm : mpi4py communicator of R ranks, optional
        By default, the world.

    Returns
    -------
    array of shape (R, …)

    Examples
    --------
    >>> all_to_all(np.array([[1.0, 2.0]]))
    array([[1., 2.]])
    """
    x, ranks = _operand("all_to_all", x, comm), size(comm)
    if x.shape[:1] != (ranks,):
        error = ShapeError(
            f"all_to_all: the first axis needs one row for each of {ranks} rank(s), but the shape is {x.shape}. "
            f"Reshape it to ({ranks}, …)."
        )
        raise _refuse(comm, _intent("all_to_all", x), error)
    return _apply(_all_to_all, x, comm)


def all_reduce(x: Value, comm: Comm = None) -> Value:
    """The sum over the ranks, on every rank: y = Σₛ xₛ. It is its own adjoint.

    Parameters
    ----------
    x : array of shape s
        Booleans are counted, as by `np.sum`.
    comm : mpi4py communicator, optional
        By default, the world.

    Returns
    -------
    array of shape s

    Examples
    --------
    >>> print(all_reduce(3.0))
    3.0
    """
    return _apply(_all_reduce, _operand("all_reduce", x, comm, summed=True), comm)


def broadcast(x: Value, root: int = 0, comm: Comm = None) -> Value:
    """The root's `x`, on every rank. Its adjoint is a sum onto the root.

    Parameters
    ----------
    x : array of shape s
        The other ranks pass any array of the same shape and dtype, and its gradient is zero.
    root
        The rank that sends.
    comm : mpi4py communicator, optional
        By default, the world.

    Returns
    -------
    array of shape s

    Examples
    --------
    >>> broadcast(np.array([1.0, 2.0]), root=0)
    array([1., 2.])
    """
    x, ranks = _operand("broadcast", x, comm), size(comm)
    if not (isinstance(root, numbers.Integral) and 0 <= int(root) < ranks):
        error = ArgumentError(f"broadcast: root must be a rank from 0 to {ranks - 1}, not {root!r:.60}.")
        raise _refuse(comm, _intent("broadcast", x, root=f"{root!r:.60}"), error)
    return _apply(_broadcast, x, comm, root=int(root))
