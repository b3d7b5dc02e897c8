"""Gradients of loops under jit, against jax.jit with scan: a later call, the first call, and the peak memory."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import loops
from benchmarks.harness import Bytes, Peer, Row, Seconds

# The workload, its sizes, its tiny sizes, the bar for a later call, and the multiple of JAX's first call.
TABLE = [
    (loops.oscillator, (1_000_000,), (9,), 1.0, 3),
    (loops.kalman, (2000,), (3,), 0.25, 3),
    (loops.lstm, (14, 1024), (1, 3), 0.5, 3),
    (loops.rk4, (10_000, 100), (5, 2), 0.7, 3),
    (loops.jacobi, (256, 200), (5, 2), 0.5, 3),
    (loops.wave, (256, 500), (3, 3), 0.5, 3),
    (loops.cavity, (128, 100, 10), (3, 2, 2), 0.5, 3),
    (loops.gauss_seidel, (128, 100), (4, 2), 0.7, 3),
    (loops.lu, (256,), (3,), 0.5, 8),
    (loops.cholesky, (128,), (3,), 0.25, 8),
]

FIRST_CALL_SECONDS = 3
"""A first call within this time meets its bar, however quick JAX's is."""

# Linux's count of a process's peak memory. That of getrusage would include the parent's.
STATUS = Path("/proc/self/status")

FIRST_CALL = """
import os, time
os.environ["OWLAD_CACHE_DIR"] = {cache!r}
from benchmarks import loops
from benchmarks.rows.loops import gradient, resident

run = gradient(loops.{name}(*{sizes}), {style!r})
loops.style_of({style!r}).xp.zeros(1)  # This starts JAX's backend.
start, before = time.perf_counter(), resident("VmRSS")
run()
seconds = time.perf_counter() - start
run()
print([seconds, resident("VmHWM") - before])
"""


def resident(field):
    """One of the process's counts of memory, in bytes; 0 where the system has none."""
    return 1024 * int(STATUS.read_text().partition(f"{field}:")[2].split()[0]) if STATUS.exists() else 0


def gradient(workload, style):
    """A function that gives the gradient, with the loop written in one of `loops.style_of`'s styles."""
    library = __import__("jax" if style == "jax" else "owlad")
    compiled = library.jit(library.grad(workload.objective(loops.style_of(style))))
    return lambda: np.asarray(compiled(workload.x))


@functools.cache
def in_new_process(name, sizes, style):
    """The time of a first call with an empty cache, and how far two calls raise the process's peak memory."""
    __import__("jax" if style == "jax" else "owlad")
    with tempfile.TemporaryDirectory() as cache:
        script = FIRST_CALL.format(cache=cache, name=name, sizes=sizes, style=style)
        seconds, size = json.loads(
            subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
        )
    return Seconds(seconds), Bytes(size)


def measured(position, *case):
    result = in_new_process(*case)[position]
    return lambda: result


def rows_of(make, sizes, style, bar, multiple, in_process_only=False):
    """The rows of one workload, with owlad's side in one style."""
    workload, partial = make(*sizes), functools.partial
    name = workload.name + (", with fori_loop" if style == "owlad" else "")
    peer = Peer("jax.jit with scan", partial(gradient, workload, "jax"), bar)
    yield Row("loops", name, partial(gradient, workload, style), [peer], rounds=5)
    bars = [("loops, first call", multiple, FIRST_CALL_SECONDS), *[("loops, memory", 1.0, 0)] * STATUS.exists()]
    for k, (kind, ratio, allowance) in enumerate(() if in_process_only else bars):
        ours, theirs = (partial(measured, k, make.__name__, sizes, side) for side in (style, "jax"))
        yield Row(
            kind, name, ours, [Peer("jax.jit with scan", theirs, ratio, agrees=False, allowance=allowance)], rounds=1
        )


def rows(tiny):
    for make, sizes, tiny_sizes, bar, multiple in TABLE:
        # A new process takes seconds to import JAX, so the tiny run starts those of only one workload.
        for style in ["python", "owlad"] if make is loops.oscillator else ["python"]:
            yield from rows_of(
                make, tiny_sizes if tiny else sizes, style, bar, multiple, tiny and make is not loops.jacobi
            )
