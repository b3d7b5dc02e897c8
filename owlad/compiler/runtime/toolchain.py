"""Find a C compiler that works, and choose its flags."""

import ctypes
import functools
import importlib.util
import os
import platform
import shlex
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from owlad.compiler.runtime.libraries import load
from owlad.errors import CompileError

# None of these changes a value. Contraction is off so that a recomputed entry equals its first computation.
_FLAGS = (
    *("-shared", "-fPIC", "-pipe", "-pthread", "-w", "-fopenmp-simd", "-ftree-vectorize", "-fwrapv"),
    *("-fno-fast-math", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    # A sine and a cosine that are merged into sincos cannot be vectorised.
    *("-fno-builtin-sin", "-fno-builtin-cos", "-fno-builtin-sinf", "-fno-builtin-cosf"),
    # GCC 12 picks the wrong entries in some shuffles of eight doubles.
    *(["-mprefer-vector-width=256"] if platform.machine() == "x86_64" else []),
)

_TRIAL = """#include <math.h>
#ifdef __clang__
int is_clang = 1;
#else
int is_clang = 0;
#endif
int rounds_each_step = __FLT_EVAL_METHOD__ % 16 == 0;
"""

_NONE_FOUND = 'jit: no C compiler was found, or this is not a POSIX system. Use backend="numpy".'
_REMEDY = (
    "For a C compiler, install gcc or clang, or run `pip install ziglang`, which is owlad's extra `jit`. "
    "If CC is set, no other is tried."
)


class Compiler(NamedTuple):
    """A compiler that has built a library. It `rounds_each_step` unless it keeps extra digits, as for the x87."""

    command: tuple[str, ...]
    is_clang: bool
    rounds_each_step: bool


def _candidates() -> Iterator[tuple[str, ...]]:
    """The command in `CC` alone, or else cc, gcc, clang and the clang in Zig's wheel, as far as they exist."""
    if os.name != "posix":
        return
    given = shlex.split(os.environ.get("CC", ""))
    for path in filter(None, map(shutil.which, given[:1] or ["cc", "gcc", "clang"])):
        yield path, *given[1:]
    wheel = None if given else importlib.util.find_spec("ziglang")
    if wheel and wheel.origin and (zig := shutil.which("zig", path=os.path.dirname(wheel.origin))):
        yield zig, "cc"


@functools.cache
def _tried(command: tuple[str, ...]) -> Compiler | str:
    """The compiler, or why it fails. A success is in the disk cache, and a failure is remembered by this process."""
    try:
        library = load(_TRIAL, [*command, *flags(1)], ["-lm"])
    except CompileError as error:
        return str(error)
    return Compiler(command, *(bool(ctypes.c_int.in_dll(library, name)) for name in Compiler._fields[1:]))


def _working() -> Compiler | None:
    return next((found for found in map(_tried, _candidates()) if isinstance(found, Compiler)), None)


def is_installed() -> bool:
    """Whether there is a compiler to try."""
    return any(_candidates())


def compiler() -> list[str] | None:
    """The command of the first compiler that works; None if there is none."""
    found = _working()
    return list(found.command) if found else None


def required() -> Compiler:
    """The first compiler that works, or else an error with the message of the first that does not."""
    if found := _working():
        return found
    failure = next(map(_tried, _candidates()), _NONE_FOUND)
    raise CompileError(f"{failure}\n{_REMEDY}")


def levels(hot_lines: int, cold_lines: int) -> tuple[int, int]:
    """How far to optimise the code that is in loops and the code that is not, so as to build in seconds."""
    hot = 2 if hot_lines < 8000 else 1
    return hot, hot if hot_lines + cold_lines < 3000 else int(cold_lines < 30_000)


def flags(level: int) -> list[str]:
    """The flags for a level of optimisation."""
    return [f"-O{level}", *_FLAGS, *(["-march=native"] if platform.machine() == "x86_64" else [])]
