"""Find out which code is using a traced value. This is the only file that looks at the frames of running code.

Python does not tell an object why it is being asked for its class, its float or its array. The right
answer depends on that: the user's own code can be given a stand-in, but a library would pass one on to C.
"""

import dis
import functools
import itertools
import sys
import traceback
import warnings
from collections.abc import Mapping
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from owlad.core.hooks import SWEEPING, Source
from owlad.errors import DerivativeWarning
from owlad.tracing.rewritten import REDIRECTED, home_of

_FOREIGN = frozenset({"scipy", "pandas", "sklearn", "matplotlib", "h5py", "xarray", "control", "torch", "numba"})
_BETWEEN = ("owlad", "numpy", "multipledispatch")  # The packages between a line of the user's and its op.
_PERCENT = next(bytes([i.opcode, i.arg or 0]) for i in dis.get_instructions(lambda a, b: a % b) if i.argrepr == "%")


def module_of(frame: FrameType) -> str:
    """The name of the module whose code a frame runs. A library's code that was rewritten counts as the user's."""
    name = frame.f_globals.get("__name__") or ""
    return f"rewritten {name}" if id(frame.f_code) in REDIRECTED and is_foreign(name) else name


@functools.cache
def package_of(module: str | None) -> str:
    """The top-level package of a module. Some classes, such as those of `np.ctypeslib`, have None for theirs."""
    return (module or "").partition(".")[0]


def is_foreign(module: str) -> bool:
    """Whether a module belongs to a library that needs real ndarrays."""
    return package_of(module) in _FOREIGN or module.startswith("numpy.ma.")


def calling_module() -> str:
    """The module that called the function which is asking."""
    return module_of(sys._getframe(2))


def is_asked_by(module: str, function: str) -> bool:
    """Whether this function is using the object that asks, itself or through one other call."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe(2)), 2)
    return any((frame.f_globals.get("__name__"), frame.f_code.co_name) == (module, function) for frame, _ in frames)


_OF_TRACED_VALUES = ("owlad.tracing", "owlad.arrays", "owlad.compiler.flow")


def rewritten_caller() -> tuple[int, int] | None:
    """The instruction that is using a traced value, if it is in rewritten code."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") in _OF_TRACED_VALUES:
        frame = frame.f_back
    return (id(frame.f_code), frame.f_lasti) if id(frame.f_code) in REDIRECTED else None


def _outside(*packages: str) -> tuple[FrameType, int]:
    """The innermost frame that is in none of `packages`, and its depth below our caller's."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back is not None and package_of(module_of(frame)) in packages:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def nearest_module(numpy_too: bool = True) -> str:
    """The innermost running module outside owlad, and outside NumPy too unless told otherwise."""
    return module_of((_outside("owlad", "numpy") if numpy_too else _outside("owlad"))[0])


def user_source() -> Source:
    """The line of the user's that is running, or whose adjoint is being taken."""
    if source := SWEEPING.get():
        return source
    frame, _ = _outside(*_BETWEEN)
    return Source(frame.f_code.co_filename, frame.f_lineno)


class Position(NamedTuple):
    """An instruction of `code`, given by the lines and columns of its source."""

    code: CodeType
    span: tuple[Any, ...]


def user_position() -> Position:
    """The instruction of the user's that is running."""
    frame, _ = _outside(*_BETWEEN)
    span = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return Position(home_of(frame.f_code), span)


class Activation(NamedTuple):
    """One call that is running, with the line that it had reached. Its variables can be read after it has ended."""

    frame: FrameType
    module: str
    code: CodeType
    line: int

    @property
    def is_users(self) -> bool:
        """Whether the code is the user's, and not a library's."""
        return package_of(self.module) not in _BETWEEN and not is_foreign(self.module)

    @property
    def variables(self) -> Mapping[str, Any]:
        return self.frame.f_locals

    @property
    def globals(self) -> Mapping[str, Any]:
        return self.frame.f_globals


def running_frame() -> FrameType:
    """The frame of the function that is asking."""
    return sys._getframe(1)


def activations_inside(outer: FrameType | None) -> list[Activation]:
    """The calls that lead from `outer` to the function that is asking, outermost first and without those two."""
    found, frame = [], sys._getframe(1).f_back
    while frame is not None and frame is not outer:
        found.append(Activation(frame, module_of(frame), frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return found[::-1]


def warn(message: str, category: type[Warning] = DerivativeWarning) -> None:
    """Warn, at the user's line."""
    warnings.warn(message, category, stacklevel=1 + _outside(*_BETWEEN)[1])


def caller_is_formatting() -> bool:
    """Whether `__float__` was called by ``"%f" % x``, the one use of a float that cannot lose a derivative.

    That format has no hook of its own, and makes the very call that ``math.sin(x)`` makes.
    """
    frame = sys._getframe(2)
    return frame.f_code.co_code.startswith(_PERCENT, frame.f_lasti)


def caller_drops_zeros() -> bool:
    """Whether a comparison is `numpy.polynomial` asking if it may leave a coefficient out of a series."""
    frame = _outside("owlad")[0]
    function = frame.f_code.co_name
    return module_of(frame).startswith("numpy.polynomial.") and function.endswith(("trimseq", "line", "int"))


def users_frames() -> list[FrameType]:
    """The calls between owlad's running code and the transform that called the user's function, innermost first."""
    frames: list[FrameType] = []
    frame: FrameType | None = _outside("owlad")[0]
    while frame is not None:
        if package_of(module := module_of(frame)) != "owlad":
            frames.append(frame)
        elif not module.startswith("owlad.rewriting."):  # Those frames only lie between two of the user's.
            break
        frame = frame.f_back
    return frames


def codes_of(frames: list[FrameType]) -> set[CodeType]:
    """The functions that `frames` run, in a form that keeps none of their variables alive."""
    return {frame.f_code for frame in frames}


def frames_of(error: BaseException) -> list[FrameType]:
    """The calls that led to `error`, outermost first."""
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def variables_of_failed_calls(error: BaseException) -> list[Any]:
    """The values in the calls outside owlad that `error` ended on its way to a handler."""
    frames = frames_of(error)[1:]
    return [x for frame in frames if package_of(module_of(frame)) != "owlad" for x in frame.f_locals.values()]


def is_deferring() -> bool:
    """Whether the caller is in a method that inspects an operand only to hand the operation back to it."""
    return any(frame.f_code.co_name in ("__array_ufunc__", "__matmul__") for frame in users_frames())


def is_in_sparse_operator() -> bool:
    """Whether SciPy is looking at the other operand of a sparse `*`, `/` or `@`, to hand it back if it is no array."""
    frame: Any = _outside("owlad", "numpy", "abc")[0]
    while module_of(frame).startswith("scipy.sparse._"):
        if frame.f_code.co_name in ("__mul__", "__truediv__", "__matmul__"):
            return True
        frame = frame.f_back
    return False


def is_asked_by_user() -> bool:
    """Whether the `isinstance` or the `issparse` that wants an object's class is the user's, and not a library's."""
    frame: Any = sys._getframe(2)
    while module_of(frame) == "abc" or frame.f_code.co_name.startswith(("issparse", "isspmatrix")):
        frame = frame.f_back
    module = module_of(frame)
    return module.startswith("owlad.rewriting.libraries") or package_of(module) not in (
        "owlad",
        "scipy",
        "numpy",
        "multipledispatch",
        "copy",
    )


def caller_may_catch() -> bool:
    """Whether any of the user's running functions has a `try`."""
    return any(map(has_handler, codes_of(users_frames())))


def caller_catches_arithmetic() -> bool:
    """Whether the running function of the user's has a `try`, or one of its callers names an error of arithmetic."""
    codes = [frame.f_code for frame in users_frames()]
    names = {name for code in codes for name in code.co_names}
    return any(map(has_handler, codes[:1])) or bool(names & {"ZeroDivisionError", "OverflowError", "ArithmeticError"})


def risk_in(frame: FrameType) -> str | None:
    """A frame's description, if its code could reject an object array without an error reaching the user."""
    module = module_of(frame)
    if is_foreign(module):
        return module.partition("._")[0].partition(".core")[0]
    if package_of(module) != "numpy" and _may_catch(frame):
        return f"an object array in `{frame.f_code.co_name}`, where an error can be caught"
    return None


def _may_catch(frame: FrameType) -> bool:
    """Whether a frame's code can catch an error, itself or in a function that it names."""
    code, variables = frame.f_code, frame.f_locals
    methods = type(variables.get("self"))
    named = [*variables.values(), *(frame.f_globals.get(name, getattr(methods, name, None)) for name in code.co_names)]
    helpers = [f for f in named if type(f) is FunctionType and package_of(f.__module__ or "") not in ("numpy", "owlad")]
    return any(map(has_handler, [code, *(f.__code__ for f in helpers)]))


@functools.lru_cache(1024)
def has_handler(code: CodeType) -> bool:
    """Whether `code` has a `try`, or uses `contextlib.suppress`. Other `with` blocks do not count."""
    steps = itertools.pairwise(instruction.opname for instruction in dis.get_instructions(code))
    return "suppress" in code.co_names or any(a == "PUSH_EXC_INFO" and b != "WITH_EXCEPT_START" for a, b in steps)
