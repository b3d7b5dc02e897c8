import contextlib
import tracemalloc

import pytest
import threadpoolctl


@pytest.fixture
def allow_threads():
    """Set the thread count of BLAS, and so of the pool, until the test ends."""
    libraries = threadpoolctl.ThreadpoolController()
    if not libraries.select(user_api="blas").lib_controllers:
        pytest.skip("this BLAS has no thread controls")
    for mkl in libraries.select(internal_api="mkl").lib_controllers:
        mkl.dynlib.MKL_Set_Dynamic(0)  # It would not allow more threads than there are cores.
    with contextlib.ExitStack() as limits:
        yield lambda count: limits.enter_context(threadpoolctl.threadpool_limits(count, "blas"))


@pytest.fixture
def peak_bytes():
    """Call a function, and give its result with the most memory that it held."""

    def measure(f, *args):
        tracemalloc.start()
        try:
            return f(*args), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
