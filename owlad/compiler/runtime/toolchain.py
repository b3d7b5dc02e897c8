"""The system's C compiler, its flags, and the vector functions of its maths library."""

import ctypes
import functools
import os
import platform
import re
import shlex
import shutil

_VECTORISED = (
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "erf", "erfc"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "pow", "hypot", "atan2"),
)
"""The functions of which glibc may have vector forms."""

# None of these changes a value. Contraction is off so that a recomputed entry equals its first computation.
_FLAGS = (
    *("-shared", "-fPIC", "-pipe", "-pthread", "-w", "-fopenmp-simd", "-ftree-vectorize", "-fwrapv"),
    *("-fno-fast-math", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    # A sine and a cosine that are merged into sincos cannot be vectorised.
    *("-fno-builtin-sin", "-fno-builtin-cos", "-fno-builtin-sinf", "-fno-builtin-cosf"),
    # GCC 12 picks the wrong entries in some shuffles of eight doubles.
    *(["-mprefer-vector-width=256"] if platform.machine() == "x86_64" else []),
)


def compiler() -> list[str] | None:
    """The command in `CC`, or else the first of cc, gcc and clang; None if there is none."""
    given = shlex.split(os.environ.get("CC", ""))
    path = next(filter(None, map(shutil.which, given[:1] or ["cc", "gcc", "clang"])), None)
    return [path, *given[1:]] if path and os.name == "posix" else None


def levels(hot_lines: int, cold_lines: int) -> tuple[int, int]:
    """How far to optimise the code that is in loops and the code that is not, so as to build in seconds."""
    hot = 2 if hot_lines < 8000 else 1
    return hot, hot if hot_lines + cold_lines < 3000 else int(cold_lines < 30_000)


def flags(level: int) -> list[str]:
    """The flags for a level of optimisation."""
    return [f"-O{level}", *_FLAGS, *(["-march=native"] if platform.machine() == "x86_64" else [])]


@functools.cache
def _vector_functions() -> dict[str, int]:
    """The functions in glibc's libmvec, with their numbers of arguments."""
    try:
        library = ctypes.CDLL("libmvec.so.1")
    except OSError:
        return {}
    return {
        name + suffix: count
        for name in _VECTORISED
        for suffix, lanes in (("", 4), ("f", 8))
        for count in (1, 2)
        if hasattr(library, f"_ZGVdN{lanes}{'v' * count}_{name}{suffix}")
    }


def vector_maths(code: str) -> tuple[list[str], list[str]]:
    """Declarations that let loops in `code` call vector functions without fast-math, and the libraries to link."""
    declarations, called = [], set(re.findall(r"\b([a-z]\w*)\(", code))
    for name, count in _vector_functions().items():
        if name in called:
            kind = "double" if name in _VECTORISED else "float"
            declarations.append(
                f'__attribute__((simd("notinbranch"), const)) {kind} {name}({", ".join([kind] * count)});'
            )
    return declarations, ["-lmvec", "-lm"] if declarations else ["-lm"]
