"""Who is using a traced value. This is the only file that looks at the frames of running code.

Python does not tell an object why it is being asked for its class, its float or its array. The right
answer depends on that: the user's own code can be given a stand-in, but a library would pass one on to C.
"""

import dis
import sys
import warnings
from types import FrameType

from owlad.core.hooks import SWEEPING, Source
from owlad.errors import DerivativeWarning

_FOREIGN = frozenset({"scipy", "pandas", "sklearn", "matplotlib", "h5py", "xarray", "control", "torch", "numba"})
_PERCENT = next(bytes([i.opcode, i.arg or 0]) for i in dis.get_instructions(lambda a, b: a % b) if i.argrepr == "%")


def module_of(frame: FrameType) -> str:
    """The name of the module whose code a frame runs."""
    return frame.f_globals.get("__name__") or ""


def package_of(module: str) -> str:
    """The top-level package of a module."""
    return module.partition(".")[0]


def is_foreign(module: str) -> bool:
    """Whether a module belongs to a library that needs real ndarrays."""
    return package_of(module) in _FOREIGN


def calling_module() -> str:
    """The module that called the function which is asking."""
    return sys._getframe(2).f_globals.get("__name__") or ""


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
    frame, _ = _outside("owlad", "numpy")
    return Source(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str, category: type[Warning] = DerivativeWarning) -> None:
    """Warn, at the user's line."""
    warnings.warn(message, category, stacklevel=1 + _outside("owlad", "numpy")[1])


def caller_is_formatting() -> bool:
    """Whether `__float__` was called by ``"%f" % x``, the one use of a float that cannot lose a derivative.

    That format has no hook of its own, and makes the very call that ``math.sin(x)`` makes.
    """
    frame = sys._getframe(2)
    return frame.f_code.co_code.startswith(_PERCENT, frame.f_lasti)


def callers_take_parts() -> bool:
    """Whether a function between here and the nearest transform uses `.real` or `.imag` on anything.

    NumPy answers those for an object array without asking its entries, so no hook can see the use itself.
    """
    frame: FrameType | None = _outside("owlad")[0]
    while frame is not None and package_of(module_of(frame)) != "owlad":
        if not {"real", "imag"}.isdisjoint(frame.f_code.co_names):
            return True
        frame = frame.f_back
    return False
