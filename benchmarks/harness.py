"""How a row is measured: check that the contenders agree, then time them in turn."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from owlad.transforms.trees import flatten


class Seconds(float):
    """What a function returns when it has timed itself."""


class Bytes(float):
    """What a function returns when it has measured its own peak memory."""


@dataclass
class Peer:
    """A contender. `make()` imports and prepares it, and gives the function to time.

    `bar` is the largest ratio of owlad's time to this one's that we accept. `agrees` is false for a
    peer that computes something else, such as the same workload at another size. A time within `allowance`
    seconds is accepted whatever its ratio.
    """

    name: str
    make: Callable[[], Callable]
    bar: float | None = None
    memory_bar: float | None = None
    agrees: bool = True
    allowance: float = 0


@dataclass
class Row:
    """A workload. Each function returns NumPy values; a peer may return only the first few of owlad's."""

    kind: str
    workload: str
    make: Callable[[], Callable]
    peers: list[Peer] = field(default_factory=list)
    rtol: float = 1e-8
    rounds: int = 7


@dataclass
class Result:
    kind: str
    workload: str
    peer: str
    measure: str
    ours: float
    theirs: float
    bar: float | None

    @property
    def ratio(self):
        return self.ours / self.theirs


def _check(row, peer, ours, theirs):
    for a, b in zip(flatten(ours)[0], flatten(theirs)[0], strict=False):
        error = np.max(np.abs(np.asarray(a) - b), initial=0)
        assert error <= row.rtol * np.max(np.abs(b), initial=0), f"{row.workload}: {peer.name} differs by {error:.2g}"


def _seconds(run, calls):
    start = time.perf_counter()
    for _ in range(calls):
        result = run()
    return result if isinstance(result, (Seconds, Bytes)) else (time.perf_counter() - start) / calls


def _peak_bytes(run):
    gc.collect()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(row, tiny=False):
    """A result for each installed peer: medians over rounds in which the contenders alternate."""
    runs, peers = [row.make()], []
    runs[0]()
    ours = runs[0]()  # A compiled function's first result comes from its recording.
    for peer in row.peers:
        try:
            run = peer.make()
        except ImportError as missing:
            print(f"{row.workload}: skipping {peer.name} ({missing})")
            continue
        if peer.agrees:
            _check(row, peer, ours, run())
        runs.append(run)
        peers.append(peer)

    calls = [1 if tiny or row.rounds == 1 else max(1, int(0.1 / _seconds(run, 1))) for run in runs]
    times = [[] for _ in runs]
    for _ in range(1 if tiny else row.rounds):
        for run, count, samples in zip(runs, calls, times, strict=True):
            # The last contender's worker threads spin for a while, and would slow this one.
            time.sleep(0 if tiny else 0.15)
            samples.append(_seconds(run, count))
    mine, *others = map(statistics.median, times)

    results = []
    for peer, run, theirs in zip(peers, runs[1:], others, strict=True):
        bar = peer.bar and max(peer.bar, peer.allowance / theirs)
        results.append(
            Result(row.kind, row.workload, peer.name, "memory" if type(ours) is Bytes else "time", mine, theirs, bar)
        )
        if peer.memory_bar:
            sizes = _peak_bytes(runs[0]), _peak_bytes(run)
            results.append(Result(row.kind, row.workload, peer.name, "memory", *sizes, peer.memory_bar))
    return results
