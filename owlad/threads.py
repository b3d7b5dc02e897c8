"""Run independent blocks of NumPy work on all cores, each worker calling a single-threaded BLAS.

BLAS's own threads help only with products. While NumPy copies or exponentiates they spin, and take
the cores from any other worker. So they are switched off while the workers run.
"""

import contextlib
import contextvars
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 8
"""Workers hold the interpreter's lock between NumPy calls, so that more would mostly wait."""

_BLAS_CONTROLS = (
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads64_", "openblas_set_num_threads64_"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)

_IN_TASK = contextvars.ContextVar("owlad_in_task", default=False)


@functools.cache
def blas_controls() -> tuple[Callable[[], int], Callable[[int], Any]] | None:
    """The functions that get and set the thread count of NumPy's BLAS, if it has them."""
    # A look-up in NumPy's extension also searches what it links to, except on Windows.
    bundled = sorted(Path(np.__file__).parent.with_name("numpy.libs").glob("*openblas*.dll"))
    for path in (np._core._multiarray_umath.__file__, *bundled):
        with contextlib.suppress(OSError):
            library = ctypes.CDLL(str(path))
            for getter, setter in _BLAS_CONTROLS:
                if hasattr(library, getter) and hasattr(library, setter):
                    return getattr(library, getter), getattr(library, setter)
    return None


class _Shared:
    """What the threads of one process share: the pool, and the count of those that hold BLAS down."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(MAX_WORKERS - 1, "owlad")
        self.holders = 0
        self.allowed = 1


_shared = _Shared()


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, so none of them will restore BLAS."""
    global _shared
    if _shared.holders and (controls := blas_controls()):
        controls[1](_shared.allowed)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@contextlib.contextmanager
def serial_blas() -> Iterator[int]:
    """Hold NumPy's BLAS to one thread. Gives the number that the user allowed it, for workers to use.

    Holds may nest and overlap, and the last one out restores the count. A BLAS without controls
    keeps its threads, which leaves room for one worker.
    """
    controls, shared = blas_controls(), _shared
    if controls is None:
        yield 1
        return
    get_threads, set_threads = controls
    with shared.lock:
        if not shared.holders:
            shared.allowed = get_threads()
            set_threads(1)
        shared.holders += 1
    try:
        yield shared.allowed
    finally:
        with shared.lock:
            shared.holders -= 1
            if not shared.holders:
                set_threads(shared.allowed)


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[task(item) for item in items]``, with the items shared out among threads.

    The caller works too, and never waits for a helper that has not started, so calls may nest or
    come from several threads. Tasks see the caller's `np.errstate`. To get the same bits on every
    run, cut the work by its shape alone, and add up the results in their order.
    """
    results: list[Any] = [None] * len(items)
    pending = list(reversed(range(len(items))))

    def work() -> None:
        _IN_TASK.set(True)
        try:
            while (i := _take(pending)) is not None:
                results[i] = task(items[i])
        finally:
            pending.clear()

    with serial_blas() as allowed:
        workers = 1 if _IN_TASK.get() else min(allowed, MAX_WORKERS, len(items))
        helpers: list[Future[None]] = []
        try:
            with contextlib.suppress(RuntimeError):  # No thread can start while Python shuts down.
                helpers += (_shared.pool.submit(contextvars.copy_context().run, work) for _ in range(workers - 1))
            contextvars.copy_context().run(work)
        finally:
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


def _take(pending: list[int]) -> int | None:
    try:
        return pending.pop()
    except IndexError:
        return None


def spans(size: int, step: int) -> list[slice]:
    """`range(size)` cut into the fewest slices of at most `step`, as even as they can be."""
    count = -(-size // max(step, 1))
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]
