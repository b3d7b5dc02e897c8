import contextlib
import tracemalloc

import pytest
import threadpoolctl


@pytest.fixture
def allow_threads():
    """Set the thread count of BLAS, and so of the pool, until the test ends."""
    if not threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
        pytest.skip("this BLAS has no thread controls")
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
