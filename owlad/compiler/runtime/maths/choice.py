"""Choose the vector form of each maths function: glibc's where the compiler can call it, and otherwise owlad's own."""

import ctypes
import functools

from owlad.compiler.runtime.maths import source
from owlad.compiler.runtime.toolchain import Compiler


@functools.cache
def _in_glibc() -> dict[str, int]:
    """The functions in glibc's libmvec, with their numbers of arguments."""
    try:
        library = ctypes.CDLL("libmvec.so.1")
    except OSError:
        return {}
    return {
        name + suffix: count
        for name in source.FUNCTIONS
        for suffix, lanes in (("", 4), ("f", 8))
        for count in (1, 2)
        if hasattr(library, f"_ZGVdN{lanes}{'v' * count}_{name}{suffix}")
    }


def _borrowed(compiler: Compiler) -> dict[str, int]:
    """Only GCC can be told that a function has a vector form."""
    return {} if compiler.is_clang else _in_glibc()


def own(compiler: Compiler) -> set[str]:
    """The functions for which vector loops call owlad's own. Those rely on each step's rounding."""
    names = {name + suffix for name in source.FUNCTIONS for suffix in ("", "f")}
    return names - _borrowed(compiler).keys() if compiler.rounds_each_step else set()


def preamble(code: str, compiler: Compiler) -> tuple[list[str], list[str]]:
    """What must come before `code` for its loops to be vectorised without fast-math, and the libraries to link."""
    declarations, called = [], source.called(code)
    for name, count in _borrowed(compiler).items():
        if name in called:
            kind = "double" if name in source.FUNCTIONS else "float"
            declarations.append(
                f'__attribute__((simd("notinbranch"), const)) {kind} {name}({", ".join([kind] * count)});'
            )
    definitions = [source.definitions()] if source.is_needed_by(code) else []
    return [*declarations, *definitions], ["-lmvec", "-lm"] if declarations else ["-lm"]
