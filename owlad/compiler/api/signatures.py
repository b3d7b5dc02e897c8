"""Sort the arguments of a jitted call into values to trace, keys to look up by, and objects to guard."""

import functools
import types
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.api.guards.kinds import Origin, is_numerical, is_table, origin
from owlad.compiler.api.guards.randomness import GENERATORS
from owlad.compiler.api.tables import Tables, entries_of
from owlad.core.spec import Value
from owlad.errors import ArgumentTypeError
from owlad.maths.ops.matmul import SPARSE
from owlad.tracing.constants.keys import constant_key
from owlad.tracing.registry import HOOKS, TracedSparse
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import is_long_int
from owlad.transforms.trees import Structure, flatten

_PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None), np.int64, np.float64})
_CONTAINERS = frozenset({None, tuple, list, dict, type(None), TracedSparse})


class Arguments(NamedTuple):
    """The arguments of one call.

    Attributes
    ----------
    values
        The numbers and arrays to trace. They are the `leaves` at `places`.
    signature
        Their shapes and dtypes, and all else that selects a graph by a lookup.
    objects, kinds
        The arguments in which something may change, so that a guard must search them; and their part
        of the signature.
    static
        The arguments that `static_argnums` names, by position.
    tables
        The pandas tables whose entries are among the `values`, if there are any.
    """

    values: list[Value]
    signature: Hashable
    objects: list[Any]
    kinds: tuple[Hashable, ...]
    leaves: list[Any]
    places: list[int]
    structure: Structure
    static: dict[int, Any]
    tables: Tables | None

    def with_values(self, values: Sequence[Value]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments, in new containers around these `values`. Static ones are None."""
        given = dict(zip(self.places, values, strict=True))
        if tables := self.tables:
            given |= {i: tables.stand_in(i, self.leaves[i], given[i]) for i in tables.numbers}
        return self.structure.build(given.get(i, leaf) for i, leaf in enumerate(self.leaves))


def quick_signature(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The signature of a call whose arguments are all plain arrays and numbers."""
    return tuple([(x.shape, x.strides, x.dtype) if type(x) is np.ndarray else type(x) for x in args])


def split(
    args: tuple[Any, ...],
    kw: dict[str, Any],
    static_argnums: Sequence[int],
    trace_tables: bool = False,
    trace_sparse: bool = False,
) -> Arguments:
    """Sort the arguments of a call."""
    if any(not -len(args) <= i < len(args) for i in static_argnums):
        raise ArgumentTypeError(
            f"jit: static_argnums={tuple(static_argnums)}, but the call has {len(args)} positional argument(s)."
        )
    static = {i % len(args): args[i] for i in static_argnums}
    tree = [None if i in static else x for i, x in enumerate(args)], kw
    leaves, structure = flatten(tree, whole=SPARSE)
    if trace_sparse and all(HOOKS.open_sparse(x)[0].size == x.nnz for x in leaves if isinstance(x, SPARSE)):
        leaves, structure = flatten(tree)  # No matrix has duplicates, which this would add up.
    keys: list[Hashable] = list(map(_static_key, static.values()))
    guarded = [(x, key) for x, key in zip(static.values(), keys, strict=True) if not _is_plain(x)]
    places, values, tables = [], [], None
    for i, leaf in enumerate(leaves):
        x = leaf if type(leaf) in _PLAIN or not _means_its_array(leaf) else value_of(leaf)
        if _is_traceable(x):
            places.append(i)
            values.append(x)
            keys.append((x.shape, x.dtype) if isinstance(x, Traced) else quick_signature((x,)))
        elif trace_tables and (entries := entries_of(leaf)) is not None:
            tables = tables or Tables()
            places.append(i)
            values.append(entries)
            keys.append((quick_signature((entries,)), tables.add(i, leaf)))
        elif _is_plain(leaf):
            keys.append(constant_key(leaf))
        else:
            keys.append(_object_key(leaf))
            guarded.append((leaf, keys[-1]))
    guarded += [(kind, kind) for kind in _classes(structure)]
    objects, kinds = [x for x, _ in guarded], tuple([key for _, key in guarded])
    return Arguments(values, (structure, *keys), objects, kinds, leaves, places, structure, static, tables)


def has_own_meaning(x: Any) -> bool:
    """Whether `x` can be converted to an array but behaves otherwise, as a table or a masked array does."""
    return hasattr(type(x), "__array__") and not _means_its_array(x)


def _means_its_array(x: Any) -> bool:
    """Whether `x` is no more than its entries, as NumPy's arrays and scalars are, and other libraries' tensors."""
    if type(x) in (np.ndarray, np.memmap) or isinstance(x, (Traced, np.generic)):
        return True
    is_tensor = hasattr(type(x), "__array__") and hasattr(type(x), "__dlpack__")
    return is_tensor and not isinstance(x, np.ndarray) and not is_table(x)


def _is_traceable(x: Any) -> bool:
    """Whether `x` is traced. Python's bools are not, since `flag is True` leaves no guard, nor ints past 64 bits."""
    if type(x) is int:
        return not is_long_int(x)
    is_array = (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "biufc"
    return is_array or type(x) in (float, complex) or isinstance(x, Traced)


def _is_plain(x: Any) -> bool:
    """Whether nothing inside `x` can change, so that it needs no guard."""
    return type(x) in _PLAIN or (type(x) is tuple and all(map(_is_plain, x)))


@functools.lru_cache(maxsize=256)
def _classes(structure: Structure) -> tuple[type, ...]:
    """The dataclasses and named tuples in `structure`, whose methods and class attributes may be read."""
    own = () if structure.kind in _CONTAINERS else (structure.kind,)
    return tuple(dict.fromkeys([*own, *(kind for child in structure.children for kind in _classes(child))]))  # type: ignore[list-item]


def _static_key(x: Any) -> Hashable:
    try:
        hash(x)
    except TypeError:
        raise ArgumentTypeError(
            f"jit: a static argument must be hashable, so that a change is seen, but one is a {type(x).__name__}. "
            "Pass a tuple, pass numbers and arrays as ordinary arguments, or capture it in a closure."
        ) from None
    return x, constant_key(x)


def _object_key(x: Any) -> Hashable:
    """The part of a signature for an argument that is not traced.

    An object that may be made anew for each call gives only its class or its code. Its guard tells it from others.
    """
    kind: Any = type(x)
    if kind in (types.FunctionType, types.MethodType):
        return getattr(x, "spec", None) or getattr(x, "__code__", kind)
    if hasattr(kind, "__array__") or kind.__hash__ is None or kind is functools.partial:
        return kind
    is_opaque = origin(x) is Origin.OPAQUE and not (callable(x) or is_numerical(x) or kind is types.ModuleType)
    if isinstance(x, (*GENERATORS, Iterator)) or (is_opaque and kind.__hash__ is object.__hash__):
        raise ArgumentTypeError(
            f"jit: a change inside a {kind.__name__} would not be seen. Pass arrays (such as random numbers, "
            "drawn outside) or a dataclass, or name it in static_argnums if it never changes."
        )
    is_instance = kind.__hash__ is object.__hash__ and origin(x) is not Origin.STANDARD and hasattr(kind, "__module__")
    is_long_lived = isinstance(x, (type, types.ModuleType, np.ufunc, type(np.sum)))
    return kind if is_instance and not is_long_lived else _static_key(x)
