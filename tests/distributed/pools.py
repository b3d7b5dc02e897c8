"""A script whose ranks each start worker processes, which import it again. Run it under mpiexec."""

import multiprocessing
import subprocess
import sys

import owlad
from owlad import distributed
from owlad.errors import UnsupportedError

PLACE = distributed.rank(), distributed.size()


def work(x):
    """A derivative, this process's place as found on import and now, and whether a collective is refused."""
    try:
        distributed.all_reduce(x)
    except UnsupportedError as error:
        refused = "all_reduce: this process is a worker" in str(error)
    else:
        refused = False
    return owlad.grad(lambda x: x**3)(x), PLACE, (distributed.rank(), distributed.size()), refused


def in_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(work, (2.0,)).get(timeout=200)


def in_joblib():
    from joblib.externals.loky import get_reusable_executor

    return get_reusable_executor(max_workers=1).submit(work, 2.0).result()


def in_subprocess():
    code = "from tests.distributed.pools import work; y, *rest = work(2.0); print((float(y), *rest))"
    return eval(subprocess.check_output([sys.executable, "-c", code]))


if __name__ == "__main__":
    # Starting Python is slow, so the ranks share out the kinds of child.
    if distributed.rank():
        results = [in_pool("spawn"), in_pool("fork"), in_subprocess()]
    else:
        results = [in_pool("forkserver"), in_joblib()]
    assert results == [(12, PLACE, PLACE, True)] * len(results), results
    total = distributed.all_reduce(len(results))
    if not distributed.rank():
        print(total, "children")
