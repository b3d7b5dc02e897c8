"""Convert and check the arguments of a transformed function, and hand its results back."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import read_only, value_of
from owlad.arrays.handles import Array, Scalar, hold
from owlad.core.broadcasting import cast, dtype_of, float_dtype
from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.modes.batch import Batched
from owlad.tracing.constants.copies import COPY_LIMIT, is_immutable
from owlad.tracing.foreign_operands import ORDINARY, has_own_arithmetic
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced
from owlad.transforms.plain_check import run_checked
from owlad.transforms.trees import LEAF, Structure, flatten, leaves_like


def is_long_int(x: Any) -> bool:
    """Whether `x` is a Python int that does not fit an int64."""
    return type(x) is int and not -(2**63) <= x < 2**63


def numeric(name: str, what: str, x: Any) -> Value:
    """`x` as a NumPy value, or an error if it is not made of numbers."""
    x = value_of(x)
    if type(x) is float or is_long_int(x):
        return np.float64(x)
    if type(x) is np.ndarray or isinstance(x, (Traced, np.generic, numbers.Number)):
        x = x if hasattr(x, "dtype") else np.asarray(x)[()]
        if x.dtype.kind in "biufc":
            return x
    raise ArgumentTypeError(
        f"{name}: {what} must be numbers or arrays of them, alone or in tuples, lists, dicts or "
        f"dataclasses, but one is {type(x).__name__}: {x!r:.60}"
    )


def differentiable(name: str, x: Any) -> Value:
    """A leaf of a differentiated argument, as a float value that the caller cannot change."""
    if type(x) is not np.ndarray or x.dtype.kind != "f":
        x = numeric(name, "the differentiated arguments", x)
    if x.dtype.kind not in "fc":
        return x.astype(np.float64)
    return _private(x)


def _private(x: Value) -> Value:
    """A copy of `x`, if the caller could change it. vmap does not copy its arguments, so that includes a batch."""
    if type(x) is np.ndarray:
        return x if x.nbytes > COPY_LIMIT and is_immutable(x) else x.copy("K")
    return Batched(_private(x.primal), x.level) if type(x) is Batched else x


def release(x: Value, as_array: bool = False) -> Value:
    """A driver's result: a new plain array, or a handle if an outer transform is tracing it."""
    if isinstance(x, Traced) and isinstance(x := live(x), Traced):
        return x if x.level.manual else hold(x)
    return np.array(x, order="C") if as_array or x.shape else x[()] if type(x) is np.ndarray else x


def name_of(f: Function) -> str:
    """What to call the user's function in a message or a graph."""
    return str(getattr(f, "__name__", type(f).__name__))


def check_callable(name: str, f: Any) -> None:
    """Raise unless `f` is a function."""
    if not callable(f):
        raise ArgumentTypeError(
            f"{name}: expected a function, not {type(f).__name__}. Write {name}(f), not {name}(f(x))."
        )


def _handle(x: Value, leaf: Any) -> Value:
    """What the function gets in place of the caller's `leaf`."""
    handle = Array(x) if isinstance(leaf, np.ndarray) or x.shape else Scalar(x)
    return handle if type(leaf) in ORDINARY else _in_class_of(leaf, handle)


def _plain(x: Value, leaf: Any) -> Value:
    if type(leaf) in (float, int) and not x.shape:
        return x.item()
    return _in_class_of(leaf, np.array(x) if isinstance(leaf, np.ndarray) or x.shape else x)


def _in_class_of(leaf: Any, x: Value) -> Any:
    """`x` with whatever gives `leaf` its meaning, such as the names of xarray's axes."""
    try:
        return 0 * leaf + x if has_own_arithmetic(type(leaf)) else x
    except (TypeError, ValueError) as error:
        raise _not_plain("The differentiated arguments", leaf) from error


def _not_plain(what: str, leaf: Any) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{what} include a {type(leaf).__name__}, which would lose its units or its own arithmetic. "
        f"Pass its entries as an array, and make the {type(leaf).__name__} inside the function."
    )


def _owner(x: Value) -> np.ndarray | None:
    """The array whose memory the adjoint `x` fills, if the sweep made it and may give it away.

    What a sweep only borrows is flagged read-only: the caller's seeds, and the results of users' rules.
    """
    if type(x) is not np.ndarray or not x.shape or not x.flags.carray:
        return None
    owner = x if x.base is None else x.base
    return owner if type(owner) is np.ndarray and owner.flags.owndata and owner.nbytes == x.nbytes else None


class Call:
    """A call of the user's function, as a function from a list of values to a list of values.

    `inputs` are the leaves of the arguments at `argnums`, and the other arguments pass through.
    After a run, `outputs` is the structure of the result.
    """

    outputs: Structure

    def __init__(self, name: str, f: Function, args: Sequence[Any], kw: Any = None, argnums: Any = 0) -> None:
        self.name, self.f, self.args, self.kw = name, f, args, kw or {}
        if type(argnums) is int and 0 <= argnums < len(args):  # The usual case needs no more checks.
            self.several, self.argnums = False, [argnums]
        else:
            self.several = isinstance(argnums, (tuple, list, range))
            self.argnums = list(map(self._position, argnums if self.several else [argnums]))
            if len(set(self.argnums)) < len(self.argnums):
                raise ArgumentError(f"{name}: argnums={argnums} names an argument twice.")
        self.leaves, self.structure = flatten(tuple(args[i] for i in self.argnums) if self.several else args[argnums])
        self.inputs = list(map(self.convert, self.leaves))

    def convert(self, leaf: Any) -> Value:
        """A leaf of the arguments as the value to trace."""
        return differentiable(self.name, leaf)

    def _position(self, i: Any) -> int:
        if not isinstance(i, (int, np.integer)) or not -len(self.args) <= i < len(self.args):
            raise ArgumentTypeError(
                f"{self.name}: argument {i!r} is to be differentiated, but the call has {len(self.args)} "
                "positional argument(s). Pass it by position, or change argnums."
            )
        return int(i) % len(self.args)

    def run(self, values: Sequence[Value]) -> Any:
        """What the function returns, given `values` for the inputs."""
        return run_checked(self._apply, values)

    def _apply(self, values: Sequence[Value], plain: bool = False) -> Any:
        handles = list(map(_plain if plain else _handle, values, self.leaves))
        args = list(self.args)
        tree: Any = handles[0] if self.structure is LEAF else self.structure.build(handles)
        for k, i in enumerate(self.argnums):
            args[i] = tree[k] if self.several else tree
        return HOOKS.recorded(self.f)(*args, **self.kw)

    def __call__(self, *values: Value) -> list[Value]:
        leaves, self.outputs = flatten(self.run(values))
        if not leaves and self.outputs.kind is type(None):
            raise ArgumentTypeError(f"{self.name}: the function returned None. Is a `return` missing?")
        return [numeric(self.name, "the function's results", x) for x in leaves]

    def like_inputs(self, adjoints: Sequence[Value]) -> Any:
        """A sweep's results, in the structure of the differentiated arguments. No two share memory."""
        if self.structure is LEAF:
            return (
                adjoints[0]
                if _owner(adjoints[0]) is not None
                else release(adjoints[0], type(self.leaves[0]) is np.ndarray)
            )
        results, given = [], set()
        for x, leaf in zip(adjoints, self.leaves, strict=True):
            spare = (owner := _owner(x)) is not None and id(owner) not in given
            given.add(id(owner))
            results.append(x if spare else release(x, type(leaf) is np.ndarray))
        return self.structure.build(results)

    def like_outputs(self, values: Sequence[Value]) -> Any:
        """Results in the structure of the function's own."""
        return self.outputs.build(map(release, values))


class TypedCall(Call):
    """A call whose inputs keep their dtypes, since they are not differentiated."""

    def convert(self, leaf: Any) -> Value:
        if type(leaf) not in ORDINARY and has_own_arithmetic(type(leaf)):
            raise _not_plain(f"{self.name}: the arguments", leaf)
        return numeric(self.name, "the arguments", leaf)


def matching(name: str, what: str, tree: Any, structure: Structure, primals: Sequence[Value]) -> list[Value]:
    """The leaves of a tangent or an adjoint, checked against their primals and cast to them."""
    leaves = leaves_like(structure, tree)
    if leaves is None:
        raise ShapeError(
            f"{name}: the {what} must have the structure of its primal, with leaves at {structure.paths()}."
        )
    values = []
    for i, (leaf, primal) in enumerate(zip(leaves, primals, strict=True)):
        x = numeric(name, f"the {what}'s leaves", leaf)
        if x.shape != primal.shape:
            raise ShapeError(
                f"{name}: the {what}{structure.paths()[i]} has shape {x.shape}, but its primal has shape "
                f"{primal.shape}. They must be the same."
            )
        if x.dtype.kind == "c" and dtype_of(primal).kind != "c":
            raise ArgumentTypeError(f"{name}: the {what} is complex, but its primal is real. Make the primal complex.")
        if type(x) is np.ndarray:  # An adjoint is used at once, but a tangent only after the function has started.
            x = read_only(x) if x.nbytes > COPY_LIMIT and what == "adjoint" else x.copy()
        values.append(cast(x, float_dtype(primal)))
    return values
