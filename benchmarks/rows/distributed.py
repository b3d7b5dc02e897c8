"""A compute-bound gradient on two ranks of one thread each, against one rank.

The ranks stay alive between timings, asleep on a local socket, so that neither starting them nor
their spinning is measured. Run as a script, this module is one rank.
"""

import contextlib
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import partial
from multiprocessing.connection import Client, Connection
from pathlib import Path

import numpy as np

from benchmarks.harness import Peer, Row

SPEED_UP = 1.7
START_SECONDS = 120
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def loss(weights, x, y):
    for w in weights[:-1]:
        x = np.tanh(x @ w)
    return np.sum((x @ weights[-1] - y) ** 2)


def serve(address, samples, width):
    from owlad import distributed

    rng = np.random.default_rng(0)
    weights = [rng.normal(0, width**-0.5, shape) for shape in [(width, width)] * 3 + [(width,)]]
    data = rng.normal(size=(samples, width)), rng.normal(size=samples)
    shard = [np.array_split(x, distributed.size())[distributed.rank()] for x in data]
    gradient = distributed.value_and_grad(loss)
    with Client(address) as harness, contextlib.suppress(EOFError):
        while harness.recv():
            value, gradients = gradient(weights, *shard)
            harness.send((value, [g[:4] for g in gradients]))


def start(mpiexec, ranks, samples, width, cleanup):
    """Start the ranks, and give the function that has them compute one gradient."""
    address = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "ranks")
    server = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(address)
    server.listen()
    server.settimeout(START_SECONDS)
    command = [mpiexec, "-n", ranks, sys.executable, "-m", __name__, address, samples, width]
    job = subprocess.Popen(
        list(map(str, command)), cwd=Path(__file__).parents[2], env=os.environ | ONE_THREAD, stdin=subprocess.DEVNULL
    )
    cleanup.callback(stop, job)
    links = [cleanup.enter_context(Connection(server.accept()[0].detach())) for _ in range(ranks)]

    def run():
        for link in links:
            link.send(True)
        answers = [link.recv() for link in links]
        return answers[0]

    return run


def stop(job):
    try:
        job.wait(10)
    except subprocess.TimeoutExpired:
        job.terminate()


def rows(tiny):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (mpiexec and importlib.util.find_spec("mpi4py")):
        print("distributed: skipping (the mpi extra is not installed)")
        return
    samples, width = (9, 4) if tiny else (8192, 512)
    with contextlib.ExitStack() as cleanup:
        two, one = (partial(start, mpiexec, ranks, samples, width, cleanup) for ranks in (2, 1))
        workload = f"gradient of a 3-layer network, {samples:,} × {width}, two ranks of one thread"
        yield Row("distributed", workload, two, [Peer("one rank", one, 1 / SPEED_UP)])


if __name__ == "__main__":
    serve(sys.argv[1], *map(int, sys.argv[2:]))
