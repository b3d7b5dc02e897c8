"""Carry out what compiled code asks of Python.

A running call has one list, its `memory`. The held values come first, and then the arrays that C knows by name.
Each callback is given that list and some numbers from C.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from owlad.compiler.emit.escaping import note_source, quote_source
from owlad.compiler.graph.nodes import GuardError, Node
from owlad.compiler.lowering.calls import Apply, BadIndex, Failed, Grow, Poll
from owlad.compiler.lowering.ir import Buffer, Ref, Status
from owlad.compiler.runtime.statuses import error_for
from owlad.core.spec import Function, Value
from owlad.errors import IndexingError

Position = Callable[[Buffer], int]
"""Gives the position in `memory` of the array that holds a buffer."""

Reader = Callable[[list[Any], Iterator[int]], Value]


def _reader(x: Ref | Buffer | Node, like: Node, position: Position) -> Reader:
    """The function that gives an operand, from the memory and the offsets."""
    if isinstance(x, Node):
        return lambda memory, offsets: x.value
    if isinstance(x, Buffer):
        k = position(x)
        return lambda memory, offsets: _scalar(memory[k])
    k, shape, dtype, size = position(x.buffer), like.shape, x.buffer.dtype, x.buffer.dtype.itemsize
    strides = tuple(stride * size for stride in x.strides)

    def view(memory: list[Any], offsets: Iterator[int]) -> Value:
        start = next(offsets) * size
        return _scalar(
            np.ndarray(shape, dtype, memory[k].ravel("K"), start, strides) if like.size else np.empty(shape, dtype)
        )

    return view


def _scalar(x: Value) -> Value:
    return x[()] if type(x) is np.ndarray and not x.shape else x


def _for_c(x: Value, node: Node) -> np.ndarray:
    """A call's result as C expects it. Any other type would make C read the wrong memory."""
    order: Literal["C", "F"] = "F" if node.fortran else "C"
    x = np.asarray(x, order=order)
    if x.shape != node.shape or x.dtype != node.dtype:
        raise GuardError
    return x if x.flags.aligned else x.copy(order)


def _detached(result: Value, views: Sequence[Value]) -> Value:
    """A call's result, copied if it lies in memory that C will overwrite."""
    if type(result) is tuple:
        return tuple(_detached(x, views) for x in result)
    is_view = type(result) is np.ndarray and result.base is not None
    return result.copy() if is_view and any(np.may_share_memory(result, x) for x in views) else result


def _apply(action: Apply, position: Position) -> Function:
    node, result, release = action.node, position(action.result), list(map(position, action.release))
    readers = [_reader(x, like, position) for x, like in zip(action.operands, node.args, strict=True)]
    changing = [
        k for k, x in enumerate(action.operands) if type(x) is Ref and x.buffer.role not in ("input", "constant")
    ]
    ff, kw, is_read_by_c = node.spec.ff, node.kw, action.is_read_by_c

    def apply(memory: list[Any], *numbers: int) -> None:
        for k in release:
            memory[k] = None
        offsets = iter(numbers)
        operands = [read(memory, offsets) for read in readers]
        try:
            value = ff(*operands, **kw)
        except Exception as error:
            note_source(error, node.source)
            raise
        value = _detached(value, [operands[k] for k in changing]) if changing else value
        memory[result] = _for_c(value, node) if is_read_by_c else value

    return apply


def _grow(action: Grow, position: Position) -> Function:
    stacks = [(position(buffer), buffer.size, buffer.dtype) for buffer in action.buffers]

    def grow(memory: list[Any], rows: int) -> None:
        for k, row, dtype in stacks:
            if len(old := memory[k]) < rows * row:
                memory[k] = aligned(rows * row, dtype)
                memory[k][: len(old)] = old

    return grow


def _bad_index(action: BadIndex, position: Position) -> Function:
    def refuse(memory: list[Any], index: int, size: int) -> None:
        place = f", at {quote_source(action.source)}" if action.source else ""
        raise IndexingError(f"index {index} is out of bounds for axis {action.axis} with size {size}{place}")

    return refuse


def _failed(action: Failed, position: Position) -> Function:
    node = action.node
    readers = [_reader(x, like, position) for x, like in zip(action.operands, node.args, strict=True)]

    def refuse(memory: list[Any], *numbers: int) -> None:
        offsets = iter(numbers)
        try:
            with np.errstate(all="ignore"):
                node.spec.ff(*[read(memory, offsets) for read in readers], **node.kw)
        except Exception as error:
            note_source(error, node.source)
            raise
        raise error_for(Status.ROUTINE)

    return refuse


def _poll(action: Poll, position: Position) -> Function:
    return lambda memory: ctypes.pythonapi.PyErr_CheckSignals()


_BUILDERS: dict[type, Callable[[Any, Position], Function]] = {
    Apply: _apply,
    Grow: _grow,
    BadIndex: _bad_index,
    Failed: _failed,
    Poll: _poll,
}


def callback(action: Any, position: Position) -> Function:
    """The function that carries out an action."""
    return _BUILDERS[type(action)](action, position)


def aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """An array that starts at a cache line."""
    spare = np.empty(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :][:size]
