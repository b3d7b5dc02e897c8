"""Find the source that must travel with a pickled function, since the process that loads it may have no such file."""

import functools
import gc
import itertools
import linecache
from types import CellType, FunctionType, MethodType
from typing import Any

from owlad.rewriting.engine.sources import inner_codes
from owlad.transforms.wrappers import FunctionLike

_LINKS = (CellType, MethodType, property, staticmethod, classmethod, tuple, dict, functools.partial, FunctionLike)
_MOST_SEARCHED = 2000


def texts_behind(root: Any) -> list[str]:
    """The source files of what `root` refers to, as far as that is in a script or a notebook, or has no global name."""
    pending, seen, texts = [root], set(), set()
    for x in itertools.islice(pending, _MOST_SEARCHED):  # The list grows as it is read.
        if id(x) in seen:
            continue
        seen.add(id(x))
        if type(x) is FunctionType and (x.__module__ == "__main__" or "<" in x.__qualname__):
            texts.add("".join(linecache.getlines(x.__code__.co_filename, x.__globals__)))
            names = [name for code in (x.__code__, *inner_codes(x.__code__)) for name in code.co_names]
            pending += [*map(x.__globals__.get, names), *(x.__closure__ or ())]
        elif issubclass(type(x), _LINKS) or (x if issubclass(type(x), type) else type(x)).__module__ == "__main__":
            pending += gc.get_referents(x)
    return sorted(filter(None, texts))
