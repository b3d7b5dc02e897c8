import tracemalloc

import pytest

from owlad import threads


@pytest.fixture
def allow_threads():
    """Set the thread count of NumPy's BLAS, and so of the pool, until the test ends."""
    if (controls := threads.blas_controls()) is None:
        pytest.skip("NumPy's BLAS has no thread controls")
    before = controls[0]()
    yield controls[1]
    controls[1](before)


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
