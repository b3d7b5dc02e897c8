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
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

POOL_NAME = "owlad"
"""The start of the names of the pool's threads."""

MAX_WORKERS = 8
"""Workers hold the GIL between NumPy calls, so more than this would mostly wait."""


_IN_TASK = contextvars.ContextVar("owlad_in_task", default=False)


@functools.cache
def _blas() -> ThreadpoolController:
    """The BLAS libraries of NumPy and SciPy. Finding them takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


class _Shared:
    """What the threads of one process share: the pool, and the number of callers that are inside `serial_blas`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(MAX_WORKERS - 1, POOL_NAME)
        self.holders = 0
        self.allowed = 1
        self.limit: Any = None


_shared = _Shared()


def _start_afresh() -> None:
    """Reset the pool and BLAS's thread count in a forked child, which has none of its parent's threads."""
    global _shared
    if _shared.holders:
        _shared.limit.restore_original_limits()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def allowed_threads() -> int:
    """How many threads the user allows BLAS. If threadpoolctl finds no BLAS that it can limit, the answer is 1."""
    if _shared.holders:
        return _shared.allowed
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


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
        if not shared.holders:
            shared.allowed, shared.limit = allowed_threads(), _blas().limit(limits=1)
        shared.holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.holders -= 1
            if not shared.holders:
                shared.limit.restore_original_limits()


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item], calls_blas: bool = False) -> list[Result]:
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
            for library in _blas().lib_controllers if calls_blas else ():
                library.set_num_threads(1)  # A BLAS that is built on OpenMP has a limit for each thread.
            while (i := _take(pending)) is not None:
                results[i] = task(items[i])
        finally:
            pending.clear()

    workers = 1 if _IN_TASK.get() else min(allowed_threads(), MAX_WORKERS, len(items))
    with serial_blas() if calls_blas else contextlib.nullcontext():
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
