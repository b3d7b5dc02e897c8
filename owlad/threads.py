"""How many threads owlad may use, and a pool that runs independent blocks of NumPy work on them.

The limit that the user sets for BLAS applies to owlad too. BLAS's own threads help only with matrix products, and
busy-wait during other work. So BLAS is limited to one thread while workers that call it are running.
"""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")

POOL_NAME = "owlad"
"""The start of the names of the pool's threads."""

MAX_WORKERS = 8
"""Workers hold the GIL between NumPy calls, so more than this would mostly wait."""

_SETS_OPENMP = [int(part) for part in threadpoolctl.__version__.split(".")[:2]] >= [3, 7]
"""Older releases limit any OpenBLAS for the whole process."""

_IN_TASK = contextvars.ContextVar("owlad_in_task", default=False)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    """The BLAS libraries of NumPy and SciPy. Finding them takes milliseconds, so it is done once."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _is_per_thread(library: Any) -> bool:
    """Whether each thread has its own limit, as in MKL and in an OpenBLAS that is built on OpenMP."""
    if library.internal_api == "openblas" and library.threading_layer == "openmp":
        return _SETS_OPENMP
    return library.internal_api == "mkl"


def _exchange_limit(library: Any, count: int) -> int:
    """Set a library's thread count. Gives the count that undoes this, which for MKL may be 0: no limit of its own."""
    if library.internal_api == "mkl":
        return library.dynlib.MKL_Set_Num_Threads_Local(count)
    before = library.num_threads
    # threadpoolctl 3.8 ignores every thread but the first to set a limit, and here another may have to lift it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)
    return before


class _Hold:
    """Keeps some of the BLAS libraries to one thread while it has any holders."""

    def __init__(self, per_thread: bool) -> None:
        self.per_thread, self.holders = per_thread, 0
        self.allowed: dict[Any, int] = {}
        self.undo: dict[Any, int] = {}

    def enter(self) -> None:
        if not self.holders:
            libraries = [x for x in _blas().lib_controllers if _is_per_thread(x) == self.per_thread]
            self.allowed = {library: library.num_threads for library in libraries}
            self.undo = {library: _exchange_limit(library, 1) for library in libraries}
        self.holders += 1

    def leave(self) -> None:
        self.holders -= 1
        if not self.holders:
            self.lift()

    def lift(self) -> None:
        for library, count in self.undo.items():
            _exchange_limit(library, count)
        self.allowed, self.undo = {}, {}


class _Own(threading.local):
    def __init__(self) -> None:
        self.hold = _Hold(per_thread=True)


class _Shared:
    """What the threads of one process share: the pool, and the holds of the callers that are inside `serial_blas`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(MAX_WORKERS - 1, POOL_NAME)
        self.hold, self.own = _Hold(per_thread=False), _Own()


_shared = _Shared()


def _start_afresh() -> None:
    """Reset the pool and BLAS's thread count in a forked child, which has none of its parent's threads."""
    global _shared
    _shared.hold.lift()
    _shared.own.hold.lift()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def allowed_threads() -> int:
    """How many threads the user allows BLAS. If threadpoolctl finds no BLAS that it can limit, the answer is 1."""
    held = _shared.hold.allowed | _shared.own.hold.allowed
    return min((held.get(library) or library.num_threads for library in _blas().lib_controllers), default=1)


def compiled_threads() -> int:
    """How many threads compiled loops may use now.

    `OWLAD_NUM_THREADS` decides if it is set. Otherwise the lowest of the other limits does: BLAS's
    thread count, the variables of OpenMP and MKL, and the cores on which this thread may run.
    """
    if _IN_TASK.get():
        return 1
    if given := _count_in("OWLAD_NUM_THREADS"):
        return given
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    blas = allowed_threads() if _blas().lib_controllers else _count_in("OPENBLAS_NUM_THREADS")
    return min(filter(None, [cores, blas, _count_in("OMP_NUM_THREADS"), _count_in("MKL_NUM_THREADS")]))


def _count_in(variable: str) -> int | None:
    """The number in an environment variable. OpenMP's may hold a list, whose first entry is for outer loops."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return max(int(text), 1) if text.isdecimal() else None


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread. These blocks may nest and overlap; the last to finish restores the thread count."""
    shared = _shared
    with shared.lock:
        shared.hold.enter()
        shared.own.hold.enter()
    try:
        yield
    finally:
        with shared.lock:
            shared.own.hold.leave()
            shared.hold.leave()


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item], calls_blas: bool = False) -> list[Result]:
    """``[task(item) for item in items]``, with the items shared out among threads.

    The caller works too, and never waits for a helper that has not started, so calls may nest or
    come from several threads. Tasks see the caller's `np.errstate`. To get the same bits on every
    run, cut the work by its shape alone, and add up the results in their order.
    """
    results: list[Any] = [None] * len(items)
    pending = list(reversed(range(len(items))))
    limit: Callable[[], Any] = serial_blas if calls_blas else contextlib.nullcontext

    def work() -> None:
        _IN_TASK.set(True)
        try:
            with limit():  # Some BLAS libraries have a limit for each thread.
                while (i := _take(pending)) is not None:
                    results[i] = task(items[i])
        finally:
            pending.clear()

    workers = 1 if _IN_TASK.get() else min(allowed_threads(), MAX_WORKERS, len(items))
    with limit():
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


CHUNKS_FROM = 400_000
CHUNK_ENTRIES = 1 << 16


def in_chunks(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)``, elementwise and in float64. Chunks of a large array stay in cache and use every core."""
    arrays = [x for x in args if type(x) is np.ndarray and x.ndim]
    large = bool(arrays) and arrays[0].size >= CHUNKS_FROM
    # NumPy would lay out the result as its operands are, and a later reshape can tell.
    if not (large and all(x.shape == arrays[0].shape and (x.ndim == 1 or x.flags.c_contiguous) for x in arrays)):
        return function(*args)
    out = np.empty(arrays[0].shape)
    flat = [x.reshape(-1) if type(x) is np.ndarray and x.ndim else None for x in args]

    def fill(span: slice) -> None:
        parts = [x if array is None else array[span] for x, array in zip(args, flat, strict=True)]
        out.reshape(-1)[span] = function(*parts)

    parallel_map(fill, spans(out.size, CHUNK_ENTRIES))
    return out
