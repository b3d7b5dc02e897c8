"""Einstein summation, as diagonals, sums and one matrix product for each pair of operands."""

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.composite import composite, implements, viewing
from owlad.core.broadcasting import cast, result_dtype
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.matmul import matmul
from owlad.maths.ops.shapes import Shape, as_array
from owlad.tracing.traced import Traced

LETTERS = string.ascii_uppercase + string.ascii_lowercase

Term = tuple[Value, str]
"""An operand, with a letter for each of its axes."""


def _separate(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the arrays, from either of NumPy's two forms."""
    if isinstance(operands[0], str):
        return operands[0], operands[1:]

    def spell(axes: Any) -> str:
        if any(i is not ... and not 0 <= i < len(LETTERS) for i in axes):
            raise ArgumentError(f"np.einsum: a subscript in {axes} is not in the range 0 to {len(LETTERS) - 1}.")
        return "".join("..." if i is ... else LETTERS[i] for i in axes)

    output = "->" + spell(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + output, operands[:-1:2]


@functools.lru_cache(maxsize=1024)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """Each operand's letters, the output's, and each letter's length. An ellipsis becomes unused letters."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    spare = "".join(letter for letter in LETTERS if letter not in subscripts)
    hidden = [len(shape) - len(term) + 3 if "..." in term else 0 for term, shape in zip(terms, shapes, strict=False)]
    loop = spare[: max(0, *hidden)]
    inputs = [term.replace("...", loop[len(loop) - n :], 1) for term, n in zip(terms, hidden, strict=False)]
    if (
        list(map(len, inputs)) != list(map(len, shapes))
        or len(terms) != len(shapes)
        or set("".join(inputs)) - {*LETTERS}
    ):
        raise ShapeError(f"np.einsum: {subscripts!r} must have a letter for each axis of the shapes {list(shapes)}.")
    sizes: dict[str, int] = {}
    for term, shape in zip(inputs, shapes, strict=True):
        for letter, n in zip(term, shape, strict=True):
            if sizes.get(letter, 1) == 1:
                sizes[letter] = n
            if n not in (1, sizes[letter]) or n != shape[term.index(letter)]:
                raise ShapeError(f"np.einsum: in {subscripts!r}, the shapes {list(shapes)} give an index two lengths.")
    once = "".join(sorted(letter for letter in sizes if left.count(letter) == 1))
    output = output.replace("...", loop, 1) if arrow else loop + once
    if len(set(output)) < len(output) or not set(loop) <= set(output) <= set(sizes):
        raise ArgumentError(f"np.einsum: the output of {subscripts!r} must keep '...', and name input indices once.")
    return inputs, output, sizes


@functools.lru_cache(maxsize=1024)
def _pairs(inputs: tuple[str, ...], output: str, shapes: tuple[Shape, ...]) -> list[tuple[int, ...]]:
    """A cheap order in which to contract the operands, by NumPy's search."""
    blanks = [np.broadcast_to(0.0, shape) for shape in shapes]
    return np.einsum_path(f"{','.join(inputs)}->{output}", *blanks, optimize=("greedy", 2**62))[0][1:]


def _simplified(a: Value, letters: str, sizes: dict[str, int]) -> Term:
    """An operand in which no letter is repeated, and none is broadcast."""
    for letter in dict.fromkeys(letters):
        while letters.count(letter) > 1:
            first, last = letters.index(letter), letters.rindex(letter)
            a = np.diagonal(a, 0, first, last)
            letters = letters[:first] + letters[first + 1 : last] + letters[last + 1 :] + letter
    kept = "".join(letter for letter, n in zip(letters, a.shape, strict=True) if n == sizes[letter])
    return (a if kept == letters else a.reshape([sizes[letter] for letter in kept])), kept


def _summed(term: Term, needed: str) -> Term:
    a, letters = term
    axes = tuple(i for i, letter in enumerate(letters) if letter not in needed)
    return (np.sum(a, axes), "".join(letter for letter in letters if letter in needed)) if axes else term


def _grouped(term: Term, groups: Sequence[str], sizes: dict[str, int]) -> Value:
    """The operand with one axis for each group of its letters."""
    a, letters = term
    order = [letters.index(letter) for group in groups for letter in group]
    shape = tuple(math.prod(sizes[letter] for letter in group) for group in groups)
    a = a if order == sorted(order) else a.transpose(order)
    return a if a.shape == shape else a.reshape(shape)


def _contracted(one: Term, other: Term, needed: str, sizes: dict[str, int]) -> Term:
    one, other = _summed(one, needed + other[1]), _summed(other, needed + one[1])
    batch = [letter for letter in one[1] if letter in other[1] and letter in needed]
    inner = "".join(letter for letter in one[1] if letter not in needed)
    rows = "".join(letter for letter in one[1] if letter not in other[1])
    columns = "".join(letter for letter in other[1] if letter not in one[1])
    letters = "".join(batch) + rows + columns
    if not inner:
        c = _grouped(one, [*batch, rows, ""], sizes) * _grouped(other, [*batch, "", columns], sizes)
    elif batch and not (rows or columns):
        c = np.sum(_grouped(one, [*batch, inner], sizes) * _grouped(other, [*batch, inner], sizes), -1)
    else:
        left = [*batch, rows, inner] if batch or rows else [inner]
        right = [*batch, inner, columns] if batch or columns else [inner]
        c = matmul(_grouped(one, left, sizes), _grouped(other, right, sizes))
    shape = tuple(sizes[letter] for letter in letters)
    return (c if c.shape == shape else c.reshape(shape)), letters


@composite
def _evaluate(subscripts: str, arrays: Sequence[Value], dtype: Any) -> Value:
    if not any(isinstance(x, Traced) for x in arrays):
        return np.einsum(subscripts, *arrays, dtype=dtype, casting="unsafe")
    inputs, output, sizes = _parse(subscripts, tuple(x.shape for x in arrays))
    dtype = result_dtype(*arrays) if dtype is None else np.dtype(dtype)
    terms = [_simplified(cast(x, dtype), letters, sizes) for x, letters in zip(arrays, inputs, strict=True)]
    if len(terms) > 2:
        path = _pairs(tuple(letters for _, letters in terms), output, tuple(x.shape for x, _ in terms))
    else:
        path = [tuple(range(len(terms)))]
    for step in path:
        term, *chosen = [terms.pop(i) for i in sorted(step, reverse=True)][::-1]
        while chosen:
            other = chosen.pop()
            term = _contracted(term, other, output + "".join(letters for _, letters in terms + chosen), sizes)
        terms.append(term)
    c = cast(_grouped(_summed(terms[0], output), output, sizes), dtype)
    return c if c.shape else c[()]


@implements(np.einsum, wrap=None)
def _einsum(*operands: Any, optimize: Any = False, dtype: Any = None, order: Any = "K", casting: Any = None) -> Value:
    subscripts, arrays = _separate(operands)
    arrays = [as_array(x) for x in arrays]
    if len(arrays) == 1 and dtype is None:
        _, output, sizes = _parse(subscripts, (arrays[0].shape,))
        if len(output) == len(sizes):  # Nothing is summed, so NumPy gives a view.
            return viewing(lambda a: _evaluate(subscripts, [a], None))(arrays[0])
    return _evaluate(subscripts, arrays, dtype)


@implements(np.einsum_path, wrap=None)
def _einsum_path(*operands: Any, **options: Any) -> Any:
    blanks = [np.broadcast_to(0.0, x.shape) if isinstance(x, Traced) else x for x in operands]
    return np.einsum_path(*blanks, **options)
