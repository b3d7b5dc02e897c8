"""Load compiled libraries. Each is loaded once, shared by the functions that use it, and unloaded after the last."""

import _ctypes
import ctypes
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from owlad.compiler.runtime import cache
from owlad.core.spec import Function
from owlad.errors import CompileError

_loaded: weakref.WeakValueDictionary[str, ctypes.CDLL] = weakref.WeakValueDictionary()
_permanent: dict[str | int, ctypes.CDLL] = {}


def load(
    source: str, command: Sequence[str], links: Sequence[str] = (), suffix: str = ".c", permanent: bool = False
) -> ctypes.CDLL:
    """The library that `command` builds from `source`. Unless it is `permanent`, it stays loaded only while it is held.

    A function holds its library, and a running call holds its function. A library's own threads end
    before the call returns. So no thread can be inside a library when it is unloaded.
    """
    key, folder = cache.key(source, [*command, *links]), cache.directory()
    library = _loaded.get(key)
    if library is None or folder:  # Even a loaded library's cache entry is renewed, for other processes.
        contents = cache.fetch(folder, key, source, command, links, suffix)
        library = library or _loaded.setdefault(key, _open(contents, key, folder))
    if permanent:
        _permanent[key] = library
    return library


def function_in(library: ctypes.CDLL, name: str, prototype: Function) -> Function:
    """A library's function, made from its address. ctypes' own lookup makes a cycle, which would delay unloading."""
    function = prototype(ctypes.addressof(ctypes.c_char.in_dll(library, name)))
    function.library = library
    return function


def _open(contents: bytes, key: str, folder: Path | None) -> ctypes.CDLL:
    """Load a private copy, so that a later change to the cache cannot reach running code."""
    failure = None
    for place in (None, folder):  # The temporary folder may forbid running code.
        try:
            with tempfile.TemporaryDirectory(prefix="owlad-", dir=place, ignore_cleanup_errors=True) as private:
                Path(private, key + ".so").write_bytes(contents)
                return _unloaded_when_freed(ctypes.CDLL(str(Path(private, key + ".so"))))
        except OSError as error:
            failure = error
    raise CompileError(f'jit: the compiled library could not be loaded ({failure}). Use backend="numpy".')


def _unloaded_when_freed(library: ctypes.CDLL) -> ctypes.CDLL:
    if hasattr(library, "omp_get_max_threads"):
        # Flags in CC have linked OpenMP, whose threads outlive a call. One library stays, to keep that runtime loaded.
        _permanent.setdefault(ctypes.cast(library.omp_get_max_threads, ctypes.c_void_p).value or 0, library)
    # In a reference cycle, a finalizer runs before the `__del__` methods, which may still call the library. So it
    # watches an array instead: the collector does not track arrays, and this one goes only when the library has gone.
    vars(library)["witness"] = witness = np.empty(0)
    weakref.finalize(witness, _ctypes.dlclose, library._handle).atexit = False  # type: ignore[attr-defined]
    return library
