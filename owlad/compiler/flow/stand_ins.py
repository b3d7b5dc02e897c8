"""Stand-ins for the numbers that a recorded function is given, which keep Python's own meaning.

A number stays traced while it is only computed with, so that one graph serves all its values. Wherever
Python needs the value itself, as for a dict key or an f-string, or would compute something that the
graph cannot, as with an int past 64 bits, the number is pinned: a guard fixes its value.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, Scalar, hold
from owlad.compiler.flow.bodies import BODY, require
from owlad.compiler.graph.record import Recorded
from owlad.core.level import known, live, peek
from owlad.core.spec import Function, Value
from owlad.tracing.callers import caller_is_formatting, calling_module, package_of
from owlad.tracing.traced import Traced

_PYTHON = (int, float, bool)
_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")

# A float64 estimate of an int's size can be trusted this far, in spite of its rounding.
_SAFE_INT = 2.0**62


class NumPyNumber(Scalar):
    """A NumPy scalar among the arguments. Unlike other traced floats, it is pinned by hashing and by formatting."""

    __slots__ = ()

    def pin(self) -> Any:
        """The value, under a guard."""
        known(self)
        return self.primal.plain

    def with_value(self, value: Value) -> Any:
        """What a function that captured this number sees, when an op calls it with `value` as that operand."""
        if isinstance(value, Traced):
            return self if self.primal.level.open else value
        return value.item() if self.primal.weak else value

    def _shown(self) -> Any:
        return self.pin() if self.primal.level.open else self.primal.plain

    def __hash__(self) -> int:
        return hash(self.pin())


class PythonNumber(NumPyNumber):
    """A Python int, float or bool: an argument, or the result of Python's operators on such arguments."""

    __slots__ = ("bound", "guarded")

    def __init__(self, primal: Recorded, guarded: bool, bound: float = math.inf) -> None:
        self.primal = primal
        self.bound = bound
        """What its size is known not to exceed, as that of a loop's counter is. Then overflow needs no guard."""
        self.guarded = guarded
        """Whether the graph checks at each run that Python's arithmetic would give the same results."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        # The user's `isinstance` sees an int or a float. owlad would take that for a constant, and NumPy pass it to C.
        return self.dtype.type if package_of(calling_module()) in ("owlad", "numpy") else type(self.primal.plain)

    def _operate(self, name: str, other: Any, reflected: bool) -> Value:
        """A binary operator: Python's if `other` is a Python number, and NumPy's if it is an array."""
        if type(other) in _PYTHON or type(other) is PythonNumber:
            return _calculate(name, other, self) if reflected else _calculate(name, self, other)
        if hasattr(type(other), "__array__") or hasattr(type(other), "__array_ufunc__") or type(other) is complex:
            return _inherited(name, reflected)(self, other)
        if isinstance(other, _PYTHON):  # A subclass, such as an IntEnum.
            function = getattr(operator, f"__{name}__")
            return function(other, self.pin()) if reflected else function(self.pin(), other)
        return NotImplemented

    def __neg__(self) -> Value:
        return _calculate("neg", self)

    def __pos__(self) -> Value:
        return _calculate("pos", self)

    def __abs__(self) -> Value:
        return _calculate("abs", self)

    def __invert__(self) -> Value:
        return -1 - self if self.dtype.kind != "f" else ~self.pin()

    def __bool__(self) -> bool:
        return bool(self.pin()) if self.primal.pinned or self.dtype == bool else super().__bool__()

    def __index__(self) -> int:
        return operator.index(self.pin()) if self.dtype.kind != "f" else super().__index__()

    def _is_small_float(self) -> bool:
        """Whether it is a float that can be rounded in the graph, so that only the rounded value is pinned."""
        return self.dtype.kind == "f" and not self.primal.pinned and _holds(np.abs(self) < _SAFE_INT, self.guarded)

    def __int__(self) -> int:
        return super().__int__() if self._is_small_float() else int(self.pin())

    def __floor__(self) -> int:
        return super().__floor__() if self._is_small_float() else math.floor(self.pin())

    def __ceil__(self) -> int:
        return super().__ceil__() if self._is_small_float() else math.ceil(self.pin())

    def __round__(self, digits: int | None = None) -> Value:
        return super().__round__() if digits is None and self._is_small_float() else round(self.pin(), digits)

    def __float__(self) -> float:
        """An int is pinned. A float is refused like any traced value, since pinning it would build for each value."""
        may_pin = self.dtype.kind != "f" or self.primal.pinned or caller_is_formatting()
        return float(self.pin()) if may_pin else super().__float__()

    def __copy__(self) -> Value:
        return self

    def __deepcopy__(self, memo: Any) -> Value:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(value := self.pin()), (value,)

    real = property(__pos__)
    conjugate = __pos__


def stand_in(x: Value, pinned: bool, guarded: bool) -> Any:
    """What a recorded function is given for the handle `x`: a stand-in or the `pinned` value, if it is a number."""
    if type(x) is not Scalar or x.dtype.kind == "c" or (x.dtype.kind == "f" and not guarded):
        return x
    if not hasattr(x.primal, "weak"):  # No graph is being recorded: this run only checks the recording.
        return x if x.dtype.kind == "f" else x.primal.item()
    number = PythonNumber(x.primal, guarded) if x.primal.weak else NumPyNumber(x.primal)
    return number.pin() if pinned else number


def as_python_number(x: Value) -> Any:
    """A value that Python would have as an int, a float or a bool. One with a derivative is a NumPy scalar instead."""
    if type(x) is Recorded and not x.shape and x.dtype in (int, float, bool):
        return PythonNumber(Recorded(x.primal, x.node, x.level, weak=True), guarded=True)
    return x.item() if isinstance(x, np.generic) else hold(x)


def own_copy(x: Any) -> Any:
    """`x` as the body of a loop or a branch gets it. An array is a new one, so that a write changes nothing else."""
    if type(x) is np.ndarray:
        return hold(x.copy("K"))
    if type(x) is Recorded and x.weak:
        return as_python_number(x) if x.dtype.kind != "c" else hold(x)
    return own_copy(x.primal) if issubclass(type(x), Array) else hold(x)


def counter(step: Recorded, start: Any, stride: int, stop: Any) -> Value:
    """The item of ``range(start, stop, stride)`` that a recorded body is given. The ends may be traced."""
    i = step if stride == 1 else step * stride
    i = i if type(start) is int and start == 0 else i + (start if type(start) is int else live(start).astype(int))
    return PythonNumber(Recorded(i.primal, i.node, i.level, weak=True), True, max(_bound(start), _bound(stop)))


def _bound(x: Any) -> float:
    return x.bound if type(x) is PythonNumber else abs(x) if type(x) in _PYTHON else math.inf


def _inherited(name: str, reflected: bool) -> Function:
    return getattr(Scalar, f"__{'r' * reflected}{name}__")


def _operator(name: str, reflected: bool) -> Function:
    def method(self: PythonNumber, other: Any, *modulus: Any) -> Value:
        if modulus:
            return pow(*map(_pinned, (self, other, *modulus)))
        return self._operate(name, other, reflected)

    return method


def _attribute(name: str) -> property:
    """An attribute of int's or float's. A number of the other kind raises without being pinned."""
    return property(lambda self: getattr(self.pin() if hasattr(self.primal.plain, name) else self.primal.plain, name))


for _name in _BINARY:
    setattr(PythonNumber, f"__{_name}__", _operator(_name, False))
    setattr(PythonNumber, f"__r{_name}__", _operator(_name, True))
for _name in ("as_integer_ratio", "bit_count", "bit_length", "denominator", "hex", "numerator", "to_bytes"):
    setattr(PythonNumber, _name, _attribute(_name))
for _name in _COMPARISONS:
    setattr(PythonNumber, f"__{_name}__", _operator(_name, False))


def _pinned(x: Any) -> Any:
    return x.pin() if isinstance(x, NumPyNumber) else x


def _holds(condition: Value, guarded: bool) -> bool:
    """A traced or plain condition. Unless it is `guarded`, the graph assumes that it stays as it is now.

    In a loop's body it is taken to be true, and checked at each step.
    """
    if isinstance(condition, Traced) and BODY.get():
        require(condition)
        return True
    return bool(condition if guarded else peek(condition))


def _calculate(name: str, *operands: Any) -> Value:
    """A Python operator on Python numbers, of which at least one is a stand-in."""
    function = getattr(operator, f"__{name}__")
    operands = tuple(x.primal.plain if type(x) is PythonNumber and x.primal.pinned else x for x in operands)
    stand_ins = [x for x in operands if type(x) is PythonNumber]
    examples = [x.primal.plain if type(x) is PythonNumber else x for x in operands]
    if not stand_ins or any(type(x) is int and abs(x) >= 2**63 for x in examples):
        return function(*map(_pinned, operands))
    guarded, is_float = stand_ins[0].guarded, any(type(x) is float for x in examples)
    if is_float and name in ("lshift", "rshift", "and", "or", "xor"):
        return function(*examples)  # It raises, whatever the values.

    counts = name not in ("and", "or", "xor") or any(type(x) is int for x in examples)  # True + True is 2.
    values = [_traced(x, int if counts and type(e) is bool else None) for x, e in zip(operands, examples, strict=True)]
    if name == "pow" and not is_float and not _holds(values[1] >= 0, guarded):
        values, is_float = [_traced(x, float) for x in values], True
    bound = _BOUNDS[name](*map(_bound, operands)) if name in _BOUNDS and not is_float else math.inf
    if not _is_within_range(name, values, is_float or (bound < _SAFE_INT and name != "pow"), guarded):
        return function(*map(_pinned, operands))
    result = function(*values)
    recorded = result.primal
    return PythonNumber(Recorded(recorded.primal, recorded.node, recorded.level, weak=True), guarded, bound)


def _traced(x: Any, kind: type | None) -> Value:
    """A number as an ordinary traced scalar, with NumPy's arithmetic, and converted to `kind` if that is given."""
    if type(x) is PythonNumber:
        live(x)  # It raises for a number that was kept from an earlier recording.
        x = Scalar(Recorded(x.primal.primal, x.primal.node, x.primal.level))
    if kind is None:
        return x
    return x.astype(kind) if type(x) is Scalar else kind(x)


def _is_within_range(name: str, values: Sequence[Value], is_float: bool, guarded: bool) -> bool:
    """Whether the graph's 64-bit arithmetic gives what Python's does, for these operands."""
    if name in ("truediv", "floordiv", "mod") and not _holds(values[1] != 0, guarded):
        return False
    if name == "pow":
        base, exponent = (_traced(x, float) for x in values)
        return _holds(_is_safe_power(base, exponent, 1000 if is_float else 62), guarded)
    if is_float:
        return True
    if name in ("lshift", "rshift") and not _holds((values[1] >= 0) & (values[1] < 63), guarded):
        return False
    if name not in _SIZES:
        return True
    return _holds(np.abs(_SIZES[name](*[_traced(x, float) for x in values])) < _SAFE_INT, guarded)


def _is_safe_power(base: Value, exponent: Value, bits: int) -> Value:
    """Whether a power is real, and below 2**bits. Otherwise Python raises, or turns to complex numbers or long ints."""
    if type(exponent) is float and exponent >= 1 and exponent.is_integer():
        return np.abs(base) < 2 ** (bits / exponent)
    size = exponent * np.log2(np.maximum(np.abs(base), 5e-324))
    is_real = (base >= 0) | (exponent == np.floor(exponent))
    return (size < bits) & is_real & ((base != 0) | (exponent >= 0))


_SIZES: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "lshift": lambda a, b: a * np.exp2(b),
    **dict.fromkeys(["neg", "abs", "floordiv"], lambda a, *_: a),  # Only −2⁶³ overflows in these.
}
"""For each operator whose int result can overflow, a bound on that result, from the operands as floats."""

_BOUNDS: dict[str, Function] = {
    "add": operator.add,
    "sub": operator.add,
    "mul": operator.mul,
    "mod": lambda a, b: b,
    **dict.fromkeys(["neg", "pos", "abs", "floordiv"], lambda a, *_: a),
}
"""The same, from bounds on the operands."""
