"""`jit`: record a function for each kind of argument, compile it, and run whichever variant's guards hold."""

import functools
import threading
import types
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.api.kink_checks import build_checked
from owlad.compiler.api.trace import Graph, name_of
from owlad.compiler.emit import python_statements
from owlad.compiler.graph.nodes import GuardError, Listing, Node
from owlad.compiler.graph.record import record
from owlad.compiler.runtime import cpu, cuda, toolchain
from owlad.core.effects import EFFECT_LOG, EffectLog
from owlad.core.hooks import WATCHER
from owlad.core.level import OPEN_LEVELS
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, CompileError
from owlad.modes.snapshots import constant_key
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import TypedCall, check_callable, numeric, release
from owlad.transforms.trees import LEAF, Structure, flatten, tree_map

MAX_VARIANTS = 16
"""The most paths through a function that are compiled for one kind of arguments."""

MAX_SIGNATURES = 128

_CODE = (type, types.FunctionType, types.ModuleType, functools.partial, np.ufunc, type(np.sum), Graph)


def _as_input(x: Value, node: Node) -> Value:
    return np.asarray(x, node.dtype)[()]


def _with_numpy(listing: Listing) -> Function:
    run = python_statements.function(listing)
    return lambda *values: [release(np.asarray(y)) for y in run(*map(_as_input, values, listing.inputs))]


def _automatic(listing: Listing) -> Function:
    if toolchain.compiler() is not None and cpu.layout_is_known():
        try:
            return cpu.function(listing)
        except CompileError as error:
            warnings.warn(f"{error}\nUsing the NumPy backend.", RuntimeWarning, stacklevel=5)
    return _with_numpy(listing)


_BACKENDS = {"auto": _automatic, "numpy": _with_numpy, "c": cpu.function, "cuda": cuda.function}


class _Variant(NamedTuple):
    run: Function
    results: Structure


class _Arguments(NamedTuple):
    """The values to trace, a key for all else about a call, and how to make the call from such values."""

    values: Sequence[Value]
    key: Hashable
    call: Function


def _split(f: Function, args: tuple[Any, ...], kw: dict[str, Any], static: Sequence[int]) -> _Arguments:
    if any(not -len(args) <= i < len(args) for i in static):
        raise ArgumentTypeError(
            f"jit: static_argnums={tuple(static)}, but the call has {len(args)} positional argument(s)."
        )
    fixed = {i % len(args): args[i] for i in static}
    leaves, structure = flatten(([None if i in fixed else x for i, x in enumerate(args)], kw))
    keys: list[Any] = [_static_key(x) for x in fixed.values()]
    places, values = [], []
    for i, leaf in enumerate(leaves):
        x = value_of(leaf) if hasattr(leaf, "__array__") else leaf
        if _is_traceable(x):
            places.append(i)
            values.append(x)
            keys.append(_quick_key((x,)))
        elif type(x).__hash__ is object.__hash__ and not isinstance(x, _CODE):
            raise ArgumentTypeError(
                f"jit: a change inside a {type(x).__name__} would not be seen. Pass arrays (such as random numbers, "
                "drawn outside) or a dataclass, or name it in static_argnums if it never changes."
            )
        else:
            keys.append(_static_key(leaf))

    def call(*given: Value) -> Any:
        traced = dict(zip(places, given, strict=True))
        positional, keywords = structure.build(traced.get(i, leaf) for i, leaf in enumerate(leaves))
        return f(*[fixed.get(i, x) for i, x in enumerate(positional)], **keywords)

    return _Arguments(values, (structure, *keys), call)


def _is_traceable(x: Any) -> bool:
    """Python's bools are static, since `flag is True` leaves no guard, and so are integers past 64 bits."""
    if type(x) is int:
        return -(2**63) <= x < 2**63
    is_array = isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biufc"
    return is_array or type(x) in (float, complex) or isinstance(x, Traced)


def _static_key(x: Any) -> Hashable:
    try:
        hash(x)
    except TypeError:
        raise ArgumentTypeError(
            f"jit: a static argument must be hashable, so that a change is seen, but one is a {type(x).__name__}. "
            "Pass a tuple, pass numbers and arrays as ordinary arguments, or capture it in a closure."
        ) from None
    return x, constant_key(x)


class _Jitted:
    """A function with its compiled variants, by signature."""

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        self.f, self.build, self.static = f, _BACKENDS[backend], static
        self.variants: dict[Hashable, tuple[_Variant, ...]] = {}
        self.eager: set[Hashable] = set()
        self.has_effects = False
        self.lock = threading.Lock()

    def call(self, args: tuple[Any, ...], kw: dict[str, Any], log: EffectLog | None = None) -> Any:
        # Inside a transform, its level must see each op. An outer jit compiles those too.
        if OPEN_LEVELS.get():
            return self.f(*args, **kw)
        if WATCHER.get():
            return _eagerly(_split(self.f, args, kw, self.static))
        if self.has_effects and log is None:
            token = EFFECT_LOG.set(log := EffectLog())
            try:
                return self.call(args, kw, log)
            finally:
                EFFECT_LOG.reset(token)

        values: Sequence[Value] = args
        key: Hashable = None if kw or self.static else _quick_key(args)
        if (variants := self.variants.get(key)) is None:
            values, key, _ = _split(self.f, args, kw, self.static)
            if any(isinstance(x, Traced) for x in values):
                return self.f(*args, **kw)
            variants = self.variants.get(key, ())

        for variant in variants:
            try:
                results = variant.run(*values)
            except GuardError:
                if log:
                    log.rewind()
                continue
            except (ArithmeticError, ValueError, IndexError) as error:
                if log or isinstance(error, CompileError):
                    raise
                return _eagerly(_split(self.f, args, kw, self.static))  # The function may catch what its op raised.
            if variant is not variants[0]:
                self.variants[key] = (variant, *(other for other in self.variants.get(key, ()) if other is not variant))
            return results[0] if variant.results is LEAF else variant.results.build(results)
        return self._compile(args, kw)

    def _compile(self, args: tuple[Any, ...], kw: dict[str, Any]) -> Any:
        """Record and build a variant. The results are those of the recording, so nothing runs twice."""
        values, key, f = arguments = _split(self.f, args, kw, self.static)
        if key not in self.eager and len(self.variants.get(key, ())) >= MAX_VARIANTS:
            self.eager.add(key)
            warnings.warn(
                f"jit: {name_of(self.f)} has taken more than {MAX_VARIANTS} paths through its branches, so it runs "
                "eagerly on new ones. Use np.where in place of `if`, and fixed counts for loops.",
                RuntimeWarning,
                stacklevel=4,
            )
        if key in self.eager:
            return _eagerly(arguments)

        call = TypedCall("jit", f, values, argnums=range(len(values)))
        listing, results, faithful = record(name_of(self.f), call, values)
        if faithful:
            variant = _Variant(build_checked(self.build, listing, values), call.outputs)
            plain = not (kw or self.static) and list(map(id, args)) == list(map(id, values))
            with self.lock:
                self.has_effects |= any(node.spec.effect for node in listing.nodes)
                variants = (variant, *self.variants.get(key, ()))
                self.variants.update(dict.fromkeys([key, _quick_key(args)] if plain else [key], variants))
                while len(self.variants) > MAX_SIGNATURES:
                    del self.variants[next(iter(self.variants))]
        return call.like_outputs(results)


def _quick_key(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The signature of a call whose arguments are all plain arrays and numbers."""
    return tuple([(x.shape, x.strides, x.dtype) if type(x) is np.ndarray else type(x) for x in args])


def _eagerly(arguments: _Arguments) -> Any:
    result = arguments.call(*[x.copy("K") if type(x) is np.ndarray else x for x in arguments.values])
    return tree_map(lambda y: release(numeric("jit", "the function's results", y)), result)


def jit(f: Function, backend: str = "auto", static_argnums: int | Sequence[int] = ()) -> Function:
    """Compile `f`, once for each combination of shapes, dtypes and static arguments.

    The first call records `f` as a graph and builds it. Later calls do not run its Python, so the
    arrays that it captures are frozen, and so are its random numbers. A branch on a value becomes
    a guard, and a failed guard records again; past 16 variants, `f` runs eagerly, with a warning.

    Put `jit` outermost, as in ``jit(grad(f))``. Inside another transform it is right, but no faster.

    Parameters
    ----------
    backend : {"auto", "c", "numpy", "cuda"}
        "auto" is C where there is a compiler, and NumPy elsewhere.
    static_argnums
        The positions of arguments that are not traced. They must be hashable.

    Examples
    --------
    >>> import owlad
    >>> jit(owlad.grad(lambda x: np.sum(x**2)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    check_callable("jit", f)
    if backend not in _BACKENDS:
        raise ArgumentError(f"jit: the backend must be one of {', '.join(map(repr, _BACKENDS))}, not {backend!r}.")
    static = (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums)
    call = _Jitted(f, backend, static).call

    @functools.wraps(f, updated=())
    def jitted(*args: Any, **kw: Any) -> Any:
        return call(args, kw)

    return jitted
