"""Who is using a handle: the user's own code, or a library that will pass it on to C."""

import sys
from types import FrameType

_FOREIGN = frozenset({"scipy", "pandas", "sklearn", "matplotlib", "h5py", "xarray", "control", "torch", "numba"})


def package_of(frame: FrameType) -> str:
    """The top-level package whose code a frame runs."""
    return frame.f_globals.get("__name__", "").partition(".")[0]


def is_foreign(frame: FrameType) -> bool:
    """Whether a frame belongs to a library that needs real ndarrays."""
    return package_of(frame) in _FOREIGN


def nearest_caller(numpy_too: bool = True) -> FrameType:
    """The innermost frame outside owlad, and outside NumPy too unless told otherwise."""
    skipped = ("owlad", "numpy") if numpy_too else ("owlad",)
    frame = sys._getframe(1)
    while frame.f_back is not None and package_of(frame) in skipped:
        frame = frame.f_back
    return frame


def callers_mention(*names: str) -> bool:
    """Whether any function between the nearest transform and the caller uses one of these attributes."""
    frame: FrameType | None = nearest_caller(numpy_too=False)
    while frame is not None and package_of(frame) != "owlad":
        if any(name in frame.f_code.co_names for name in names):
            return True
        frame = frame.f_back
    return False
